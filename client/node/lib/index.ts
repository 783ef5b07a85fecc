// The client library for bloomsmith, a Bloom filter service.

export { Added } from "./answers";
export { Client, connect } from "./client";
export { LiveCopy } from "./copy";
export { BloomsmithError, type ErrorKind } from "./errors";
export { Filter } from "./filter";
export { composite, type Key, type Keys } from "./keys";
export type * from "./types";
export type { ExportStream, FileDestination } from "./export";
export type { FileSource } from "./import";
