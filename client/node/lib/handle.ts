// What the calls of one `Filter` share.

import type { Op } from "./answers";
import type { Outcome } from "./jobs";
import type { Client, Codes, Target } from "./native";

export class Handle {
  readonly client: Client;
  readonly target: Target;
  overCapacity: number | undefined;

  constructor(client: Client, target: Target) {
    this.client = client;
    this.target = target;
  }

  /** Notes what an add says of the filter's rate. */
  receive(op: Op<unknown>, { value, errors, overCapacity }: Outcome<Codes>): Codes {
    const allFailed = errors.length > 0 && errors.length === value.length;
    if (op.isAdd && !allFailed) this.overCapacity = overCapacity;
    return value;
  }
}
