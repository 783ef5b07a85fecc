// Opens a client from the BLOOMSMITH_* variables.

import { lookup } from "node:dns/promises";
import { readFile } from "node:fs/promises";

import { type ChannelCredentials, Metadata, credentials } from "@grpc/grpc-js";

import { FilterServiceClient } from "./gen/bloomsmith/v1/filter_service.js";

const env = process.env;

export async function connect(): Promise<FilterServiceClient> {
  const servers = (env.BLOOMSMITH_SERVER || "127.0.0.1:50051").split(",");
  const config = await readFile(new URL("../service_config.json", import.meta.url), "utf8");
  const options = {
    "grpc.service_config": config,
    // Streams have no deadline, so pings must find a server that has gone silent.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
  };
  // gRPC takes one DNS name, whose records are the replicas, or a list of IP addresses.
  if (servers.length === 1) {
    return new FilterServiceClient(servers[0], await security(), options);
  }
  // A replica that is down may have no record.
  const lookups = await Promise.allSettled(servers.map(resolve));
  const addresses = lookups.flatMap((found) => (found.status === "fulfilled" ? [found.value] : []));
  if (addresses.length === 0) throw new Error(`cannot resolve any of ${servers.join(",")}`);
  return new FilterServiceClient(`ipv4:${addresses.join(",")}`, await security(), {
    ...options,
    "grpc.ssl_target_name_override": servers[0].split(":")[0],
  });
}

async function resolve(server: string): Promise<string> {
  const [host, port] = server.split(":");
  return `${(await lookup(host, 4)).address}:${port}`;
}

async function security(): Promise<ChannelCredentials> {
  const token = env.BLOOMSMITH_TOKEN_FILE
    ? (await readFile(env.BLOOMSMITH_TOKEN_FILE, "utf8")).trim().split(/\s/)[0]
    : env.BLOOMSMITH_TOKEN;
  if (!env.BLOOMSMITH_TLS_CA) {
    if (token) throw new Error("a token needs TLS: set BLOOMSMITH_TLS_CA");
    return credentials.createInsecure();
  }
  const tls = credentials.createSsl(await readFile(env.BLOOMSMITH_TLS_CA));
  if (!token) return tls;
  const bearer = credentials.createFromMetadataGenerator((_, done) => {
    const headers = new Metadata();
    headers.set("authorization", `Bearer ${token}`);
    done(null, headers);
  });
  return credentials.combineChannelCredentials(tls, bearer);
}
