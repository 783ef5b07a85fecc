import { ADD, type Added, CONTAINS } from "./answers";
import { answerAll, answerBatches, answerStream, bulkAdd } from "./bulk";
import { consistencyOf, isLocal } from "./consistency";
import { type LiveCopy, startCopy } from "./copy";
import { BloomsmithError } from "./errors";
import { type ExportStream, exportStream, exportTo, type FileDestination } from "./export";
import { follow } from "./follow";
import { Gatherer } from "./gather";
import { Handle } from "./handle";
import type { Key, Keys } from "./keys";
import type * as native from "./native";
import { request } from "./request";
import type {
  BulkSummary,
  CallOptions,
  Consistency,
  CopyOptions,
  Created,
  CreateOptions,
  ExportOptions,
  FilterInfo,
  FollowOptions,
  FollowStatus,
  InfoOptions,
  MergeOptions,
  MergeReport,
  RenameOptions,
  Spec,
  Update,
} from "./types";

/** A filter on a server, by name. It follows a filter that is cleared or replaced. */
export class Filter {
  readonly name: string;
  readonly consistency: Consistency;
  readonly #handle: Handle;
  readonly #adds: Gatherer<Added>;
  readonly #queries: Gatherer<boolean>;

  /** @internal */
  constructor(client: native.Client, name: string, local: boolean) {
    if (typeof name !== "string") {
      throw new BloomsmithError({ kind: "invalid_name", message: "a name must be a string" });
    }
    this.name = name;
    this.consistency = consistencyOf(local);
    this.#handle = new Handle(client, [name, local]);
    this.#adds = new Gatherer(this.#handle, ADD);
    this.#queries = new Gatherer(this.#handle, CONTAINS);
  }

  /** The false-positive rate, if this handle's latest add found it clearly above the spec's. */
  get overCapacity(): number | undefined {
    return this.#handle.overCapacity;
  }

  /** A handle whose adds, queries, `info` and exports have another consistency. */
  withConsistency(consistency: Consistency): Filter {
    return new Filter(this.#handle.client, this.name, isLocal(consistency));
  }

  /** Adds a key. Once this resolves, no query answers that the key is absent. */
  add(key: Key, options?: CallOptions): Promise<Added> {
    return this.#adds.call(key, options);
  }

  /** False if the key is certainly absent. True if it was added, or is a false positive. */
  contains(key: Key, options?: CallOptions): Promise<boolean> {
    return this.#queries.call(key, options);
  }

  /** Adds any number of keys, and answers for each in order. After an error, some may be in. */
  addAll(keys: Keys, options?: CallOptions): Promise<Added[]> {
    return answerAll(this.#handle, ADD, keys, options);
  }

  /** Queries any number of keys, and answers for each in order. */
  containsAll(keys: Keys, options?: CallOptions): Promise<boolean[]> {
    return answerAll(this.#handle, CONTAINS, keys, options);
  }

  /** Adds any number of keys in bounded memory, and only counts the answers. */
  bulkAdd(keys: Keys, options?: CallOptions): Promise<BulkSummary> {
    return bulkAdd(this.#handle, keys, options);
  }

  /**
   * Adds keys as they come, and yields each with its answer, in order. It reads ahead, so leaving
   * the loop early can leave keys added whose answers were not seen.
   */
  addStream<K extends Key>(keys: Keys<K>, options?: CallOptions): AsyncGenerator<[K, Added], void> {
    return answerStream(this.#handle, ADD, keys, options);
  }

  /** Queries keys as they come, in the manner of `addStream`. */
  containsStream<K extends Key>(
    keys: Keys<K>,
    options?: CallOptions,
  ): AsyncGenerator<[K, boolean], void> {
    return answerStream(this.#handle, CONTAINS, keys, options);
  }

  /** Adds arrays of up to 250,000 keys and 4 MiB, and yields the answers to each, in order. */
  addBatches(batches: Keys<readonly Key[]>, options?: CallOptions): AsyncGenerator<Added[], void> {
    return answerBatches(this.#handle, ADD, batches, options);
  }

  /** Queries arrays of keys, in the manner of `addBatches`. */
  containsBatches(
    batches: Keys<readonly Key[]>,
    options?: CallOptions,
  ): AsyncGenerator<boolean[], void> {
    return answerBatches(this.#handle, CONTAINS, batches, options);
  }

  /** Like `Client.create`, but describes the result. */
  create(spec: Spec, options?: CreateOptions): Promise<Created> {
    return this.#request({ call: "create", spec }, options);
  }

  info(options?: InfoOptions): Promise<FilterInfo> {
    return this.#request({ call: "info" }, options);
  }

  /** Filters with equal digests hold the same bits. */
  async digest(options?: CallOptions): Promise<string> {
    const fields = { call: "info", withDigest: true };
    const info = await this.#request<{ digest: string }>(fields, options);
    return info.digest;
  }

  /** Changes the parts of the policy that are given, and describes the result. */
  update(changes: Update, options?: CallOptions): Promise<FilterInfo> {
    return this.#request({ ...changes, call: "update" }, options);
  }

  /** Forgets every key. The filter keeps its name, spec and policy. */
  async clear(options?: CallOptions): Promise<FilterInfo> {
    const info = await this.#request<FilterInfo>({ call: "clear" }, options);
    this.#handle.overCapacity = undefined;
    return info;
  }

  async delete(options?: CallOptions): Promise<void> {
    await this.#request({ call: "delete" }, options);
  }

  /** Gives a handle for the new name. */
  async rename(newName: string, options?: RenameOptions): Promise<Filter> {
    const renamed = new Filter(this.#handle.client, newName, isLocal(this.consistency));
    await this.#request({ call: "rename", newName }, options);
    return renamed;
  }

  /** Adds every key of the filter called `source`. A merge that is refused changes nothing. */
  merge(source: string, options?: MergeOptions): Promise<MergeReport> {
    return this.#request({ call: "merge", source }, options);
  }

  /** Keeps merging `source` into this filter while the loop runs, and yields how that goes. */
  follow(source: string, options?: FollowOptions): AsyncGenerator<FollowStatus, void> {
    return follow(this.#handle, source, options);
  }

  /** Downloads the filter, and gives a copy that answers queries without a call. */
  copy(options: CopyOptions): Promise<LiveCopy> {
    return startCopy(this.#handle, this.withConsistency("majority"), options);
  }

  /** Writes the filter's file, and gives its length. A path is replaced only by a whole file. */
  export(destination: FileDestination, options?: ExportOptions): Promise<number> {
    return exportTo(this.#handle, destination, options);
  }

  /** Starts to download the filter's file. Read the stream to its end, or destroy it. */
  exportStream(options?: ExportOptions): Promise<ExportStream> {
    return exportStream(this.#handle, options);
  }

  #request<T>(fields: object, options: CallOptions | undefined): Promise<T> {
    const { client, target } = this.#handle;
    return request((json) => client.callFilter(target, json), fields, options);
  }
}
