# The binary is static, so the image needs no base. Set RUNTIME to get one with a shell.
ARG BUILDER=rust:1.95-bookworm
ARG RUNTIME=scratch

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" \
       cargo build --locked --release --target "$target" -p bloomsmith --bin bloomsmith \
    && mkdir -p /out/volume/bloomsmith \
    && cp "target/$target/release/bloomsmith" /out \
    && rm -r target

FROM ${RUNTIME}
# For --tls, and for peers with public certificates.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bloomsmith /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/volume/ /var/lib/
ENV PATH=/usr/local/bin:/usr/bin:/bin \
    BLOOMSMITH_LISTEN=0.0.0.0:50051 \
    BLOOMSMITH_DATA_DIR=/var/lib/bloomsmith
USER 65532:65532
EXPOSE 50051
ENTRYPOINT ["/usr/local/bin/bloomsmith"]
CMD ["serve"]
