import type { Transform } from 'node:stream'
import { StringDecoder } from 'node:string_decoder'
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib'

/** The most compressed bytes that may wait to be read. */
const MAX_BACKLOG_BYTES = 4 * 1024 * 1024
/** A few bytes can decompress to gigabytes, and a copy that nobody waits for has no other brake. */
const MAX_DECOMPRESSED_BYTES = 256 * 1024 * 1024

// These flush modes let a stream that was cut short still give up the events that it held.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH })
const unbrotli = (): Transform => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })
const DECOMPRESSORS = new Map([
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', unbrotli],
])

/** Narrows an Accept-Encoding to what can be read, so that a client cannot hide its usage behind another. */
export function readableEncodings(accepted: string): string {
  const readable = accepted.split(',').filter((item) => DECOMPRESSORS.has(item.replace(/;.*/, '').trim().toLowerCase()))
  return readable.join(',').trim() || 'identity'
}

/** Turns a copy of a body into text as it passes, and never holds the body up. */
export class BodyText {
  /** Whether it stopped reading, because the body came too fast or was too large. */
  gaveUp = false
  readonly #read: (text: string) => void
  readonly #decompressor: Transform | undefined
  readonly #decoder = new StringDecoder()
  #decompressedBytes = 0

  constructor(coding: unknown, read: (text: string) => void) {
    this.#read = read
    this.#decompressor = DECOMPRESSORS.get(String(coding).toLowerCase())?.()
    // A body that does not decompress has no text.
    this.#decompressor?.on('data', (chunk) => this.#decompressed(chunk)).on('error', () => {})
  }

  write(chunk: Uint8Array): void {
    if (!this.#decompressor) this.#read(this.#decoder.write(chunk))
    else if (this.#decompressor.writableLength > MAX_BACKLOG_BYTES) this.#giveUp()
    else this.#decompressor.write(chunk)
  }

  /** Calls `done` once all the text has been read, which is at once unless the body is compressed. */
  end(done: () => void): void {
    if (!this.#decompressor || this.#decompressor.destroyed) done()
    else this.#decompressor.once('close', done).end()
  }

  #decompressed(chunk: Buffer): void {
    this.#decompressedBytes += chunk.length
    if (this.#decompressedBytes > MAX_DECOMPRESSED_BYTES) this.#giveUp()
    else this.#read(this.#decoder.write(chunk))
  }

  #giveUp(): void {
    this.gaveUp = true
    this.#decompressor?.destroy()
  }
}
