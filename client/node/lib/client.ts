import { runJob } from "./call";
import { consistencyOf, isLocal } from "./consistency";
import { Filter } from "./filter";
import { sendGathered } from "./gather";
import { type FileSource, importFile } from "./import";
import { bridge } from "./jobs";
import { toRequest } from "./json";
import type { Key, Keys } from "./keys";
import type * as native from "./native";
import { request } from "./request";
import { searchAll, searchOne } from "./search";
import type {
  CallOptions,
  ClusterStatus,
  Consistency,
  CreateOptions,
  FilterInfo,
  Found,
  ImportOptions,
  RecoverOptions,
  SearchAllOptions,
  SearchOptions,
  Settings,
  Spec,
  TemplateInfo,
  TemplateOptions,
} from "./types";

/** Connects to a healthy replica. If all refuse, this fails at once and names each. */
export function connect(settings?: Settings): Promise<Client>;
export function connect(server: string | undefined, settings?: Settings): Promise<Client>;
export async function connect(first?: string | Settings, second?: Settings): Promise<Client> {
  const isSettings = typeof first === "object" && first !== null && !Array.isArray(first);
  const { signal, ...settings } = isSettings ? { ...first } : { server: first, ...second };
  const json = toRequest(settings);
  const client = bridge().client();
  await runJob(() => client.connect(json), { signal });
  return new Client(client, client.isLocal());
}

/** One connection, for a whole process or worker to share. It keeps neither from exiting. */
export class Client {
  readonly consistency: Consistency;
  readonly #client: native.Client;

  /** @internal */
  constructor(client: native.Client, local: boolean) {
    this.consistency = consistencyOf(local);
    this.#client = client;
  }

  /** The same client, but its calls and those of its filters have another consistency. */
  withConsistency(consistency: Consistency): Client {
    return new Client(this.#client, isLocal(consistency));
  }

  /** A handle for the filter of that name. Makes no call, so the filter need not exist yet. */
  filter(name: string): Filter {
    return new Filter(this.#client, name, isLocal(this.consistency));
  }

  /** Creates a filter. If it exists with the same spec, this succeeds and its keys and policy remain. */
  async create(name: string, spec: Spec, options?: CreateOptions): Promise<Filter> {
    const filter = this.filter(name);
    await filter.create(spec, options);
    return filter;
  }

  /** Describes the filters whose names start with `prefix`, in the order of their names. */
  list(prefix = "", options?: CallOptions): Promise<FilterInfo[]> {
    return this.#request({ call: "list", prefix }, options);
  }

  /** Of the filters with the `names` or the `prefix` given, those that may have the key. */
  search(key: Key, options: SearchOptions): Promise<string[]> {
    return searchOne(this.#client, isLocal(this.consistency), key, options);
  }

  /** Searches for any number of keys, and answers for each in order. */
  searchAll(keys: Keys, options: SearchAllOptions): Promise<Found> {
    return searchAll(this.#client, isLocal(this.consistency), keys, options);
  }

  /** Makes a filter from an exported file. An import that fails changes nothing. */
  import(name: string, source: FileSource, options?: ImportOptions): Promise<FilterInfo> {
    return importFile(this.#client, name, source, options);
  }

  /**
   * Has the first add to a name under `prefix` create its filter. It replaces any template of that
   * prefix. Filters that exist stay as they are, and count against its bounds.
   */
  setTemplate(prefix: string, spec: Spec, options?: TemplateOptions): Promise<TemplateInfo> {
    return this.#request({ call: "set_template", prefix, spec }, options);
  }

  /** Describes the templates that may cover a name which starts with `prefix`, in order. */
  listTemplates(prefix = "", options?: CallOptions): Promise<TemplateInfo[]> {
    return this.#request({ call: "list_templates", prefix }, options);
  }

  /** Deletes a template, and leaves its filters. */
  async deleteTemplate(prefix: string, options?: CallOptions): Promise<void> {
    await this.#request({ call: "delete_template", prefix }, options);
  }

  /** What one replica knows of all. It need not be healthy. */
  status(options?: CallOptions): Promise<ClusterStatus> {
    return this.#request({ call: "status" }, options);
  }

  /** Tells one replica that a backup has just succeeded, for the alert on an old backup. */
  async noteBackup(options?: CallOptions): Promise<void> {
    await this.#request({ call: "note_backup" }, options);
  }

  /** Takes replicas out once the others have their keys, and gives the members that remain. */
  removeReplicas(addresses: readonly string[], options?: CallOptions): Promise<string[]> {
    return this.#request({ call: "remove_replicas", addresses }, options);
  }

  /**
   * Founds a new cluster from one survivor, and says what is kept and what may be lost. The client
   * must have been given that survivor's address alone.
   */
  recover(options?: RecoverOptions): Promise<string> {
    return this.#request({ call: "recover", acceptLoss: options?.acceptLoss ?? false }, options);
  }

  /** Later calls fail. The connection closes when those that were made have ended. */
  close(): void {
    sendGathered();
    this.#client.close();
  }

  #request<T>(fields: object, options: CallOptions | undefined): Promise<T> {
    return request((json) => this.#client.call(isLocal(this.consistency), json), fields, options);
  }
}
