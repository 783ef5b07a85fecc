// Keeping one filter merged into another.

import { Call } from "./call";
import type { Handle } from "./handle";
import { fromReply, toRequest } from "./json";
import { splitOptions } from "./limits";
import type { FollowOptions, FollowStatus } from "./types";

export async function* follow(
  handle: Handle,
  source: string,
  options?: FollowOptions,
): AsyncGenerator<FollowStatus, void> {
  const [limits, fields] = splitOptions(options);
  const follower = handle.client.follower(handle.target, toRequest({ ...fields, source }));
  let call: Call | undefined;
  try {
    call = new Call(limits, () => follower.close());
    for (;;) yield fromReply<FollowStatus>((await call.run(() => follower.nextStatus())).value);
  } finally {
    call?.end();
    follower.close();
  }
}
