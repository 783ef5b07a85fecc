// Downloading a filter's file.

import { randomUUID } from "node:crypto";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";

import { Call } from "./call";
import { asIoError, BloomsmithError } from "./errors";
import type { Handle } from "./handle";
import { toRequest } from "./json";
import { splitOptions, watchLimits } from "./limits";
import type { Download } from "./native";
import type { ExportOptions } from "./types";

/** A filter's file. It ends with an error unless all of it came. */
export interface ExportStream extends Readable {
  readonly totalBytes: number;
}

/** A path, or a stream that is ended after the file. */
export type FileDestination = string | URL | NodeJS.WritableStream;

export async function exportStream(handle: Handle, options?: ExportOptions): Promise<ExportStream> {
  const [limits, fields] = splitOptions(options);
  const request = toRequest(fields);
  let stream: ExportStream | undefined;
  const call = new Call(limits, (error) => stream?.destroy(error));
  const download = handle.client.download(handle.target);
  try {
    const started = await call.run(() => download.start(request));
    stream = streamOf(download, Number(started.value), call);
    return stream;
  } catch (error) {
    call.end();
    download.close();
    throw error;
  }
}

export async function exportTo(
  handle: Handle,
  destination: FileDestination,
  options?: ExportOptions,
): Promise<number> {
  const [limits, fields] = splitOptions(options);
  const broken = new AbortController();
  const { signal } = broken;
  // Here, since the destination may stall after the download has ended.
  const unwatch = watchLimits(limits, (error) => broken.abort(error));
  let totalBytes = 0;
  // It starts when it is read, so that a destination that fails early always has a listener.
  async function* pieces(): AsyncGenerator<Buffer, void> {
    const file = await exportStream(handle, { ...fields, signal });
    totalBytes = file.totalBytes;
    // An error must end the call even while the destination takes nothing.
    file.once("error", (error) => broken.abort(error));
    yield* file;
  }
  try {
    if (destination instanceof URL) await replaceFile(fileURLToPath(destination), pieces());
    else if (typeof destination === "string") await replaceFile(destination, pieces());
    else await pipeline(pieces(), destination, { signal });
    return totalBytes;
  } catch (error) {
    if (signal.reason instanceof BloomsmithError) throw signal.reason;
    throw asIoError("write the exported file", error);
  } finally {
    unwatch();
  }
}

function streamOf(download: Download, totalBytes: number, call: Call): ExportStream {
  const stream = new Readable({
    read(): void {
      call
        .run(() => download.nextPiece())
        .then(
          (piece) => this.push(piece.value),
          (error: Error) => this.destroy(error),
        );
    },
    destroy(error, done): void {
      call.end();
      download.close();
      done(error);
    },
  });
  return Object.assign(stream, { totalBytes });
}

/** An export that fails leaves the old file as it was. */
async function replaceFile(path: string, pieces: AsyncIterable<Buffer>): Promise<void> {
  const partial = `${path}.${randomUUID()}.partial`;
  const file = await open(partial, "wx");
  try {
    await writeFile(file, pieces);
    await file.sync();
    await file.close();
    await rename(partial, path);
  } finally {
    await file.close();
    await rm(partial, { force: true });
  }
}
