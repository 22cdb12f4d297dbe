import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { Worker } from 'node:worker_threads'
import { BadValue } from '../../policy/errors.ts'
import { type KeyList, MAX_LIST_BYTES, parseKeyList, TOO_LARGE } from '../../policy/keys/key-list.ts'
import type { Environment } from '../../policy/text/environment.ts'

/** A few milliseconds of parsing, where a thread takes over a hundred to start. */
const MAX_BYTES_IN_THIS_THREAD = 8192

export interface Read {
  readonly list: KeyList
  readonly bytesDigest: string
}

/** Reads a key list without pausing the event loop. Returns `last` itself, and parses nothing, if the bytes are the same. */
export async function readKeys(
  stream: AsyncIterable<Uint8Array>,
  last: Read | undefined,
  env: Environment,
  signal: AbortSignal,
): Promise<Read> {
  const hash = createHash('sha256')
  const chunks: Uint8Array<ArrayBuffer>[] = []
  let bytes = 0
  for await (const chunk of stream) {
    bytes += chunk.length
    if (bytes > MAX_LIST_BYTES) throw new BadValue(TOO_LARGE)
    hash.update(chunk)
    // A chunk may share its memory with other buffers, so only a copy can be given away.
    chunks.push(new Uint8Array(chunk))
  }
  const bytesDigest = hash.digest('hex')
  if (bytesDigest === last?.bytesDigest) return last
  if (bytes <= MAX_BYTES_IN_THIS_THREAD) return { list: parseKeyList(Buffer.concat(chunks), env), bytesDigest }

  const worker = new Worker(new URL('./worker.js', import.meta.url), {
    workerData: { chunks, env: { ...env } },
    // An application's own flags and preloads are not meant for this thread.
    execArgv: [],
    transferList: chunks.map(({ buffer }): ArrayBuffer => buffer),
  })
  try {
    const [list] = await once(worker, 'message', { signal })
    return { list, bytesDigest }
  } catch (error) {
    throw new BadValue(`parsing it failed: ${(error as Error).message}`)
  } finally {
    await worker.terminate()
  }
}
