//! Regenerates `proto/src/generated` and `docs/api.md` from the `.proto` files:
//! `cargo run -p bloomsmith-codegen`.

mod reference;

use std::{fs, path::Path};

const PUBLIC: [&str; 3] = [
    "bloomsmith/v1/filter_service.proto",
    "bloomsmith/v1/cluster_service.proto",
    "bloomsmith/v1/error.proto",
];
const INTERNAL: &str = "bloomsmith/replica/v1/replica_service.proto";

fn main() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let out = root.join("src/generated");

    let mut compiler = protox::Compiler::new([&root])?;
    compiler.include_imports(true).include_source_info(true).open_files(PUBLIC)?;
    // Reflection serves this; `compile_fds` does not write it.
    fs::write(out.join("descriptor.binpb"), compiler.encode_file_descriptor_set())?;
    fs::write(root.join("../docs/api.md"), reference::render(&compiler.descriptor_pool())?)?;

    compiler.open_file(INTERNAL)?;
    tonic_prost_build::configure()
        .out_dir(&out)
        .emit_rerun_if_changed(false)
        .bytes(".")
        .extern_path(".bloomsmith.v1.Batch", "crate::Batch")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
