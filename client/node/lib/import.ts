// Uploading a filter's file.

import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { isUint8Array } from "node:util/types";

import { Batch } from "./batch";
import { Call } from "./call";
import { asIoError, invalid } from "./errors";
import { fromReply, toRequest } from "./json";
import { checkCollection } from "./keys";
import { splitOptions } from "./limits";
import type { Client } from "./native";
import type { FilterInfo, ImportOptions } from "./types";

/** A path, a whole file, or a stream of its bytes. */
export type FileSource = string | URL | Uint8Array | AsyncIterable<Uint8Array>;

const PIECE_BYTES = 1 << 20;

export async function importFile(
  client: Client,
  name: string,
  source: FileSource,
  options?: ImportOptions,
): Promise<FilterInfo> {
  try {
    return await uploadFile(client, name, source, options);
  } finally {
    // A stream that was never read may still fail to open, and nobody else would listen.
    if (source instanceof Readable) source.on("error", () => undefined).destroy();
  }
}

async function uploadFile(
  client: Client,
  name: string,
  source: FileSource,
  options?: ImportOptions,
): Promise<FilterInfo> {
  const [limits, fields] = splitOptions(options);
  const request = toRequest({ ...fields, name, expect: undefined });
  const expect = options?.expect ?? [];
  checkCollection(expect);
  const expected = Batch.of(expect);
  const call = new Call(limits);
  const upload = client.upload(request, ...expected.pack());
  const pieces = piecesOf(source);
  try {
    for (;;) {
      const piece = await call.wait(pieces.next());
      if (piece.done) break;
      await call.run(() => upload.write(piece.value));
    }
    return fromReply((await call.run(() => upload.finish())).value);
  } finally {
    call.end();
    upload.close();
    // Not awaited, since the source may be stuck in a read.
    pieces.return().catch(() => undefined);
  }
}

async function* piecesOf(source: FileSource): AsyncGenerator<Uint8Array, void> {
  try {
    for await (const chunk of chunksOf(source)) {
      if (!isUint8Array(chunk)) throw invalid("an import's stream must give bytes");
      for (let start = 0; start < chunk.length; start += PIECE_BYTES) {
        yield chunk.subarray(start, start + PIECE_BYTES);
      }
    }
  } catch (error) {
    throw asIoError("read the file to import", error);
  }
}

function chunksOf(source: FileSource): Iterable<unknown> | AsyncIterable<unknown> {
  if (typeof source === "string" || source instanceof URL) {
    return createReadStream(source, { highWaterMark: PIECE_BYTES });
  }
  return isUint8Array(source) ? [source] : source;
}
