import { createReadStream } from 'node:fs'
import { resolve } from 'node:path'
import { pipeline, Readable } from 'node:stream'
import { TextDecoder } from 'node:util'
import { createGunzip } from 'node:zlib'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'
import { FileError, reasonOf } from '../file-error.ts'

/** Far above any header limit, so that only a file that is no log has such a line. */
export const MAX_LINE_LENGTH = 2 ** 20
const GZIP_FIRST_BYTE = 0x1f
/** A CR that ends a chunk waits for the next, which may start with its LF. */
const LINE_BREAK = /\r?\n|\r(?!$)/

export const logName = (path: string): string => (path === '-' ? 'standard input' : path)

/** Throws `FileError` for a log that is listed twice, as when two patterns of the shell overlap. */
export function demandDistinct(paths: readonly string[]): void {
  const seen = new Set<string>()
  for (const path of paths) {
    if (seen.has(resolve(path)))
      throw new FileError(logName(path), 'it is listed twice, which would count its requests twice')
    seen.add(resolve(path))
  }
}

/** The lines of a log, plain or gzip, in batches. `-` is standard input. Throws `FileError`. */
export async function* readLog(path: string): AsyncGenerator<string[]> {
  try {
    yield* linesOf(await inflated(path === '-' ? process.stdin : createReadStream(path)))
  } catch (error) {
    throw new FileError(logName(path), `cannot read the log: ${reasonOf(error)}`)
  }
}

/** A pipe has no file name to tell gzip by, so its first byte does. */
async function inflated(source: Readable): Promise<AsyncIterable<Buffer>> {
  const rest: AsyncIterableIterator<Buffer> = source[Symbol.asyncIterator]()
  const first = await rest.next()
  async function* chunks(): AsyncGenerator<Buffer> {
    if (!first.done) yield first.value
    yield* rest
  }
  if (first.value?.[0] !== GZIP_FIRST_BYTE) return chunks()
  // An error reaches the reader through the last stream.
  return pipeline(Readable.from(chunks()), createGunzip({ chunkSize: 2 ** 16 }), (): void => {})
}

/** A line longer than `maxLength` is cut short, to a length that is still above it. */
export async function* linesOf(chunks: AsyncIterable<Buffer>, maxLength = MAX_LINE_LENGTH): AsyncGenerator<string[]> {
  let decoder: TextDecoder | undefined
  let unfinished = ''
  for await (const chunk of chunks) {
    // Windows PowerShell's `>` writes UTF-16.
    decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? 'utf-8')
    const lines = (unfinished.slice(0, maxLength + 1) + decoder.decode(chunk, { stream: true })).split(LINE_BREAK)
    unfinished = lines.pop() ?? ''
    if (lines.length > 0) yield lines
  }
  if (unfinished !== '') yield [unfinished]
}
