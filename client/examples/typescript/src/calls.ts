// Promises and async iterators for the callbacks and streams of grpc-js.

import { Readable, type Writable } from "node:stream";

import {
  type CallOptions,
  type ClientDuplexStream,
  type ClientWritableStream,
  Metadata,
  type ServiceError,
} from "@grpc/grpc-js";

type Callback<Reply> = (error: ServiceError | null, reply: Reply) => void;
type Requests<Request> = Iterable<Request> | AsyncIterable<Request>;

export function unary<Request, Reply>(
  method: (request: Request, headers: Metadata, options: CallOptions, done: Callback<Reply>) => void,
  request: Request,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    method(request, new Metadata(), { deadline: Date.now() + 30_000 }, (error, reply) =>
      error ? reject(error) : resolve(reply),
    );
  });
}

/** Sends requests in the background, as fast as the server takes them. */
function send<Request>(call: Writable, requests: Requests<Request>): Readable {
  const source = Readable.from(requests).on("error", (error) => call.destroy(error));
  source.pipe(call);
  return source;
}

export async function upload<Request, Reply>(
  start: (done: Callback<Reply>) => ClientWritableStream<Request>,
  requests: Requests<Request>,
): Promise<Reply> {
  let call!: ClientWritableStream<Request>;
  const reply = new Promise<Reply>((resolve, reject) => {
    call = start((error, reply) => (error ? reject(error) : resolve(reply))).on("error", reject);
  });
  const source = send(call, requests);
  try {
    return await reply;
  } finally {
    source.destroy();
    call.cancel();
  }
}

export async function* exchange<Request, Reply>(
  call: ClientDuplexStream<Request, Reply>,
  requests: Requests<Request>,
): AsyncGenerator<Reply> {
  const source = send(call, requests);
  try {
    yield* call as AsyncIterable<Reply>;
  } finally {
    source.destroy();
    call.cancel();
  }
}
