import type { IncomingHttpHeaders } from 'node:http'
import type { Transform } from 'node:stream'
import { StringDecoder } from 'node:string_decoder'
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib'

/** The most that is held of a JSON body, or of one event of a stream, after decompression. */
export const MAX_METERED_LENGTH = 4 * 1024 * 1024

type Path = readonly string[]

// These flush modes let a stream that was cut short still give up the events that it held.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH })
const unbrotli = (): Transform => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })
const DECOMPRESSORS = new Map([
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', unbrotli],
])

/** Narrows an Accept-Encoding to what the meter can read, so that a client cannot hide its usage behind another. */
export function readableEncodings(accepted: string): string {
  const readable = accepted.split(',').filter((item) => DECOMPRESSORS.has(item.replace(/;.*/, '').trim().toLowerCase()))
  return readable.join(',').trim() || 'identity'
}

/** A usable cost: a number that is zero or more, or the text of one. */
export function asCost(value: unknown): number | undefined {
  const cost = typeof value === 'string' && value.trim() !== '' ? Number(value) : value
  return typeof cost === 'number' && cost >= 0 && cost <= Number.MAX_SAFE_INTEGER ? cost : undefined
}

/**
 * Finds costs in a copy of a response's body, which it never holds up. A JSON body is read at its end. A stream of
 * events or of JSON lines is read as it passes, and the last figure at each path stands.
 */
export class BodyMeter {
  readonly costs = new Map<Path, number>()
  readonly #paths: readonly Path[]
  readonly #framing: 'document' | 'events' | 'lines'
  readonly #decompressor: Transform | undefined
  readonly #decoder = new StringDecoder()
  /** The document so far, or the unfinished line. Undefined once it has outgrown the cap. */
  #text: string | undefined = ''
  #eventData = ''

  constructor(paths: readonly Path[], headers: IncomingHttpHeaders) {
    this.#paths = paths
    const type = String(headers['content-type'])
    this.#framing = /event-stream/i.test(type) ? 'events' : /ndjson|jsonl/i.test(type) ? 'lines' : 'document'
    this.#decompressor = DECOMPRESSORS.get(String(headers['content-encoding']).toLowerCase())?.()
    // A body that does not decompress has no usable figure, and the reserve stands.
    this.#decompressor?.on('data', (chunk) => this.#read(chunk)).on('error', () => {})
  }

  write(chunk: Buffer): void {
    if (!this.#decompressor) this.#read(chunk)
    else if (this.#decompressor.writableLength > MAX_METERED_LENGTH) this.#giveUp()
    else this.#decompressor.write(chunk)
  }

  /** `costs` is final when `done` is called, which is at once unless the body is compressed. */
  end(done: () => void): void {
    const finish = (): void => {
      if (this.#framing === 'document') this.#parse(this.#text ?? '')
      else this.#read(Buffer.from('\n\n'))
      done()
    }
    if (!this.#decompressor || this.#decompressor.destroyed) finish()
    else this.#decompressor.once('close', finish).end()
  }

  #read(chunk: Buffer): void {
    if (this.#framing === 'document') {
      if (this.#text !== undefined && !this.#append(this.#decoder.write(chunk))) this.#giveUp()
      return
    }
    const pieces = this.#decoder.write(chunk).split('\n')
    const unfinished = pieces.pop() ?? ''
    for (const piece of pieces) {
      if (this.#append(piece)) this.#readLine(this.#text ?? '')
      this.#text = ''
    }
    this.#append(unfinished)
  }

  #append(text: string): boolean {
    const fits = this.#text !== undefined && this.#text.length + text.length <= MAX_METERED_LENGTH
    this.#text = fits ? this.#text + text : undefined
    return fits
  }

  #readLine(line: string): void {
    if (this.#framing === 'lines') {
      this.#parse(line)
    } else if (line === '' || line === '\r') {
      this.#parse(this.#eventData)
      this.#eventData = ''
    } else if (line.startsWith('data:') && this.#eventData.length + line.length <= MAX_METERED_LENGTH) {
      this.#eventData += line.slice('data:'.length)
    }
  }

  #parse(text: string): void {
    // Most events carry no usage, and looking for its name is far cheaper than parsing.
    if (!this.#paths.some((path) => path.every((key) => text.includes(key) || /^\d+$/.test(key)))) return
    const document = parseJson(text)
    for (const path of this.#paths) {
      const cost = asCost(path.reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], document))
      if (cost !== undefined) this.costs.set(path, cost)
    }
  }

  /** Figures already seen may be far from the last, so they go too. */
  #giveUp(): void {
    this.#text = undefined
    this.costs.clear()
    this.#decompressor?.destroy()
  }
}

function parseJson(text: string): unknown {
  try {
    // `trim` also removes a byte-order mark.
    return JSON.parse(text.trim())
  } catch {
    return undefined
  }
}
