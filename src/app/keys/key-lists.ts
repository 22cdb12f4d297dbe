import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { BadValue } from '../../policy/errors.ts'
import { type KeyList, MAX_LIST_BYTES, TOO_LARGE } from '../../policy/keys/key-list.ts'
import { idOf } from '../../policy/keys/origin.ts'
import type { KeyOrigin } from '../../policy/model.ts'
import type { Environment } from '../../policy/text/environment.ts'
import { unreadable } from '../../policy/text/read-file.ts'
import { type Read, readKeys } from './read.ts'
import { type KeysContext, RemoteKeyList } from './remote-key-list.ts'

/** How long a start or a reload waits for a new URL, before it goes on and leaves the list to come later. */
const FIRST_FETCH_WAIT_MS = 5000
/** Each chunk takes a turn of the event loop, and a busy gateway's turns are long. */
const CHUNK_BYTES = 2 ** 18

/** The latest list of each file and URL that a policy names, so that compiling the policy has none to parse. */
export class KeyLists {
  readonly #env: Environment
  readonly #context: KeysContext
  readonly #files = new Map<string, Read | BadValue>()
  readonly #urls = new Map<string, RemoteKeyList>()
  readonly #closed = new AbortController()

  constructor(env: Environment, context: KeysContext) {
    this.#env = env
    this.#context = context
  }

  has(origin: KeyOrigin): boolean {
    return this.#files.has(idOf(origin)) || this.#urls.has(idOf(origin))
  }

  /** Undefined if it has yet to come. */
  latest(origin: KeyOrigin): KeyList | BadValue | undefined {
    if (origin.kind === 'url') return this.#urls.get(idOf(origin))?.list
    const read = this.#files.get(origin.path)
    return read instanceof BadValue ? read : read?.list
  }

  isStale(origin: KeyOrigin): boolean {
    return this.#urls.get(idOf(origin))?.isStale === true
  }

  async add(origin: KeyOrigin): Promise<void> {
    if (this.#closed.signal.aborted || this.has(origin)) return
    if (origin.kind === 'file') return this.#readFile(origin.path)
    const remote = new RemoteKeyList(origin, this.#context)
    this.#urls.set(idOf(origin), remote)
    await new Promise<void>((resolve): void => {
      const patience = this.#context.clock.after(FIRST_FETCH_WAIT_MS, resolve)
      remote.fetching.then(resolve).then(patience.cancel)
    })
  }

  async rereadFiles(): Promise<void> {
    for (const path of [...this.#files.keys()]) await this.#readFile(path)
  }

  keepOnly(origins: readonly KeyOrigin[]): void {
    const kept = new Map(origins.map((origin): [string, KeyOrigin] => [idOf(origin), origin]))
    for (const path of this.#files.keys()) if (!kept.has(path)) this.#files.delete(path)
    for (const [id, remote] of this.#urls) {
      const origin = kept.get(id)
      if (origin?.kind === 'url') remote.repeatEvery(origin.everyMs)
      else {
        remote.close()
        this.#urls.delete(id)
      }
    }
  }

  close(): void {
    this.#closed.abort()
    this.keepOnly([])
  }

  async #readFile(path: string): Promise<void> {
    const last = this.#files.get(path)
    const { signal } = this.#closed
    try {
      if ((await stat(path)).size > MAX_LIST_BYTES) throw new BadValue(TOO_LARGE)
      const stream = createReadStream(path, { highWaterMark: CHUNK_BYTES, signal })
      this.#files.set(path, await readKeys(stream, last instanceof BadValue ? undefined : last, this.#env, signal))
    } catch (error) {
      this.#files.set(path, unreadable(error))
    }
  }
}
