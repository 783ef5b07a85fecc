// The calls that carry neither keys nor files.

import { runJob } from "./call";
import { fromReply, toRequest } from "./json";
import { splitOptions } from "./limits";
import type { Job } from "./native";
import type { CallOptions } from "./types";

/** `options` may have further fields of the request. */
export async function request<T>(
  send: (json: string) => Job<string>,
  fields: object,
  options?: CallOptions,
): Promise<T> {
  const [limits, further] = splitOptions(options);
  const json = toRequest({ ...further, ...fields });
  const reply = await runJob(() => send(json), limits);
  return fromReply(reply.value);
}
