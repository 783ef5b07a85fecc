// What calls take and give, apart from keys and answers.

import type { Key } from "./keys";

/** Which replicas take part in a call. */
export type Consistency = "majority" | "local";
export type FileFormat = "native" | "guava";
export type ImportFormat = FileFormat | "redisbloom" | "spark";
/** One of Guava's standard funnels. */
export type Funnel = "bytes" | "utf8" | "utf16" | "int" | "long";

/** What every call takes. Either ends only that call. */
export interface CallOptions {
  /** The call's own deadline, for all of it. The client's timeout applies too. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** A setting that is left out comes from its `BLOOMSMITH_*` variable, if it has one. */
export interface Settings {
  /** `HOST:PORT`, or several with commas between them. */
  server?: string;
  consistency?: Consistency;
  /** How long a call or a batch waits for the server. */
  timeoutMs?: number;
  /** How many times in a row to try again while the server is unavailable. */
  retries?: number;
  /** Turns TLS on, with the system's authorities. */
  tls?: boolean;
  /** The path of a PEM file of the authorities to trust. */
  tlsCa?: string;
  /** The same as text. */
  tlsCaPem?: string;
  /** The name that the certificate must have, if not the address's host. */
  tlsServerName?: string;
  token?: string;
  /** It is read again, so a rotation needs no restart. */
  tokenFile?: string;
  /** Lets a token go without TLS to an address other than loopback. */
  allowPlaintext?: boolean;
  /** Cancels connecting, and has no effect afterwards. */
  signal?: AbortSignal;
}

/** What a filter is. Give `capacity`, or else `bits` and `hashes`. */
export interface Spec {
  /** How many distinct keys it is sized for. With a window, the keys of one window. */
  capacity?: number;
  /** The highest acceptable false-positive rate. The default is 0.01. */
  fpRate?: number;
  bits?: number;
  hashes?: number;
  /** What happens past the capacity. */
  whenFull?: "grow" | "degrade";
  /** How long a key is kept after its latest add. */
  windowMs?: number;
  keyType?: "bytes" | "int64";
  /** Filters with different seeds merge only by stacking. */
  seed?: bigint;
  scheme?: "native" | "guava" | "guava-mitz32";
  funnel?: Funnel;
}

/** The rules that a filter lives by. */
export interface Policy {
  /** The filter is deleted this long after it was created, or after this was last set. */
  ttlMs?: number;
  /** The filter is deleted this long after its latest add, merge or clear. */
  idleTtlMs?: number;
  /** Growth past this much memory is refused, with the kind `over_cap`. */
  maxBytes?: number;
  /** To clear, delete or replace it is refused, with the kind `protected`. It still expires. */
  protect?: boolean;
}

/** What is left out stays as it is, and `null` removes. A new time counts from now. */
export interface Update {
  ttlMs?: number | null;
  idleTtlMs?: number | null;
  maxBytes?: number | null;
  protect?: boolean;
  whenFull?: Spec["whenFull"];
}

export interface CreateOptions extends CallOptions {
  /** Only a new filter gets it. */
  policy?: Policy;
}

export interface TemplateOptions extends CreateOptions {
  /** The most filters that it may cover, however they were made. */
  maxFilters?: number;
  /** The most memory that they may take and reserve together. */
  maxTotalBytes?: number;
}

/** What the names under a prefix become on their first add. */
export interface TemplateInfo {
  prefix: string;
  /** With its defaults filled in. */
  spec: Spec;
  policy: Policy;
  maxFilters?: number;
  maxTotalBytes?: number;
  /** The filters that it covers. Absent for a token that may not read them all. */
  filterCount?: number;
  /** The memory that they take and reserve. */
  totalBytes?: number;
}

export interface FilterInfo {
  name: string;
  /** Identifies the filter's bits. A rename keeps it, and a clear replaces it. */
  uid: string;
  /** With its defaults filled in. */
  spec: Spec;
  policy: Policy;
  /** Absent if a release made it that did not record that. */
  createdAt?: Date;
  /** When it was last added to, merged into or cleared, or else created. */
  writtenAt?: Date;
  /** When it will expire, unless an add or an update puts that off. */
  expiresAt?: Date;
  sizeBytes: number;
  /** Memory that is kept for it beyond its size: for the slots of a window. */
  reservedBytes: number;
  estimatedCount: number;
  estimatedFpRate: number;
  /** The current rate is clearly above the spec's. */
  overCapacity: boolean;
  /** Given by `info({ withDigest: true })`. */
  digest?: string;
  /** How many shards it is spread over, or 1. Its layers and bases are listed part by part. */
  partCount: number;
  /** The bit arrays that take its adds, oldest first. */
  layers: LayerInfo[];
  /** What has been stacked on it or imported. Its size, count and rate include these. */
  bases: BaseInfo[];
  /** Why the filter may have lost keys. Only `list` describes such a filter. */
  damage?: string;
}

export interface LayerInfo {
  bits: number;
  hashes: number;
  setBits: number;
}

/** Bits that came from another filter, and keep that filter's hash and sizes. */
export interface BaseInfo {
  /** How keys become its bits, such as `native`, `redisbloom` or `spark-v2`. */
  scheme: string;
  /** The uid of the filter that it came from. Absent if it came from a file. */
  sourceUid?: string;
  windowMs?: number;
  sizeBytes: number;
  estimatedCount: number;
  estimatedFpRate: number;
}

/** Which filters a search asks: up to 10,000, by their names or by how their names start. */
export type Selection =
  { names: readonly string[]; prefix?: undefined } | { prefix: string; names?: undefined };

export type SearchOptions = Selection &
  CallOptions & {
    /** Otherwise a name or a prefix that means no filter is an error, unless a template covers it. */
    allowMissing?: boolean;
  };

export type SearchAllOptions = SearchOptions & {
  /** Leaves out which filters may have each key. */
  anyOnly?: boolean;
};

/** What `searchAll` found. Names are in order. */
export interface Found {
  /** For each key, false if none of the filters has it. */
  maybe: boolean[];
  /** For each key, the names of the filters that may have it. With `anyOnly` it is `[]`. */
  filters: string[][];
  /** The names that mean no filter. */
  missing: string[];
  /** How many filters were asked. */
  filterCount: number;
  /** The chance that a key which none of them has gets "maybe" from some. */
  estimatedFpRate: number;
}

export interface Created {
  info: FilterInfo;
  /** False if it was already there, which after a retry may be the work of the first try. */
  isNew: boolean;
}

export interface BulkSummary {
  keyCount: number;
  newCount: number;
  /** Some batch had to be sent again, so `newCount` may be too low. */
  uncertain: boolean;
  /** The filter's latest false-positive rate that was clearly above the spec's. */
  overCapacity?: number;
}

export interface InfoOptions extends CallOptions {
  /** The server reads every bit for a digest. */
  withDigest?: boolean;
}

export interface RenameOptions extends CallOptions {
  /** In the same atomic step, deletes any filter that had the new name. */
  replace?: boolean;
}

export interface MergeOptions extends CallOptions {
  /** Changes nothing, and gives the report or the error that the merge would. */
  dryRun?: boolean;
  /** Merges even if the target ends above twice its rate. */
  force?: boolean;
  /** Takes any source with the same type of key. Where an OR will not do, it becomes a base. */
  stack?: boolean;
  /** The `HOST:PORT` of another server to pull the source from, with the settings below. */
  peer?: string;
  peerTls?: boolean;
  peerTlsCa?: string;
  peerTlsCaPem?: string;
  peerTlsServerName?: string;
  peerToken?: string;
  peerTokenFile?: string;
}

export type FollowOptions = Omit<MergeOptions, "dryRun">;

export interface FollowStatus {
  /**
   * The target has every key that the source acknowledged more than this long ago. It is left out
   * until the target has first caught up.
   */
  lagMs?: number;
  /** The target's rate as of then. */
  estimatedFpRate?: number;
  /** Why it is not keeping up, if it knows. It goes on trying. */
  problem?: string;
}

export interface CopyOptions extends CallOptions {
  /** The copy has every key that was acknowledged more than this long ago. At least 10. */
  maxStalenessMs: number;
  /** The most memory that its bits may take. The default is 1 GiB. */
  maxBytes?: number;
}

export interface MergeReport {
  addedBits: number;
  estimatedCount: number;
  estimatedFpRate: number;
  overCapacity: boolean;
  baseCount: number;
}

export interface ExportOptions extends CallOptions {
  format?: FileFormat;
  /** Fails with `uid_mismatch` unless the name still means the filter with this uid. */
  expectedUid?: string;
}

export interface ImportOptions extends CallOptions {
  /** A file from RedisBloom or Spark becomes a base, under a filter that grows. */
  format?: ImportFormat;
  /** A Guava file does not record its funnel, and with a wrong one none of its keys is found. */
  funnel?: Funnel;
  /** Nor does a file from RedisBloom or Spark record this. The default is `bytes`. */
  keyType?: Spec["keyType"];
  /** Up to 1,000 keys that the file must have, to catch a wrong `funnel` or `keyType`. */
  expect?: Iterable<Key> & object;
  /** For new keys, if the file becomes a base. The default follows from its size. */
  capacity?: number;
  /** For those keys. The default is the rate that the file was sized for. */
  fpRate?: number;
  /** With `merge`, as in a merge. Otherwise it makes a Guava file a base. */
  stack?: boolean;
  /** Merges the file into the filter, if one has that name. */
  merge?: boolean;
  /** Merges even if the target ends above twice its rate. */
  force?: boolean;
  /** Of the new filter. A merge takes none. */
  policy?: Policy;
}

export interface RecoverOptions extends CallOptions {
  /** Without it, the call only says what would be lost. */
  acceptLoss?: boolean;
}

/** What the called server knows of its cluster. */
export interface ClusterStatus {
  /** Absent for a single server, and before a cluster has formed. */
  clusterId?: string;
  /** The called server can take calls at majority consistency. */
  ready: boolean;
  /** Replicas are joining or leaving. */
  changing: boolean;
  /** How many groups `--shards` has. 0 without that flag. */
  shardCount: number;
  replicas: ReplicaStatus[];
  filterCount: number;
  memoryBytes: number;
  memoryReservedBytes: number;
  memoryLimitBytes: number;
}

export interface ReplicaStatus {
  address?: string;
  /** The position of its group in `--shards`, from 0. Absent without that flag. */
  shard?: number;
  id?: string;
  state?: "ready" | "degraded" | "joining" | "leaving" | "outside" | "unreachable";
  /** It is the called server. */
  called: boolean;
  leader: boolean;
  /** For how long it has lacked keys that another replica has, or been unreachable. */
  lagMs: number;
  clockSkewMs?: number;
  problem?: string;
  version?: string;
  memoryBytes?: number;
  memoryReservedBytes?: number;
  memoryLimitBytes?: number;
  diskFreeBytes?: number;
  warnings: string[];
}
