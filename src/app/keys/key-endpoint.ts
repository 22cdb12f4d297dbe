import { Agent, request } from 'undici'
import { BadValue } from '../../policy/errors.ts'
import type { KeyList } from '../../policy/keys/key-list.ts'
import type { KeyUrl } from '../../policy/model.ts'
import { type Read, readKeys } from './read.ts'

const FETCH_TIMEOUT_MS = 60_000
const ACCEPT = 'application/json, text/csv, application/yaml, */*;q=0.1'

/** The URL of a key list. */
export class KeyEndpoint {
  readonly #origin: KeyUrl
  /** Our own, because an application may have set the global one to follow redirects, which would leak the headers. */
  readonly #agent = new Agent()
  readonly #closed = new AbortController()
  #last: Read | undefined
  #etag: string | undefined

  constructor(origin: KeyUrl) {
    this.#origin = origin
  }

  /** The same object for as long as the answer is the same. No error's message holds the URL's path or a header. */
  async fetch(): Promise<KeyList> {
    const { list } = await this.#read()
    const [fault] = list.faults
    if (fault && !list.isUsable) throw new BadValue(`line ${fault.line}: ${fault.message}`)
    // An export that has failed often answers with an empty list.
    if (list.keys.size === 0) throw new BadValue('it lists no keys')
    return list
  }

  close(): void {
    if (!this.#closed.signal.aborted) this.#agent.destroy()
    this.#closed.abort()
  }

  async #read(): Promise<Read> {
    const own = { accept: ACCEPT, 'user-agent': 'spillway', 'if-none-match': this.#etag }
    const { statusCode, headers, body } = await request(this.#origin.url, {
      dispatcher: this.#agent,
      headers: { ...own, ...this.#origin.headers },
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    })
    if (statusCode !== 200) {
      await body.dump()
      if (statusCode === 304 && this.#last) return this.#last
      throw new BadValue(`it answered ${statusCode}${headers.location ? ', and redirects are not followed' : ''}`)
    }
    // Another server's text must not read this process's environment.
    this.#last = await readKeys(body, this.#last, {}, this.#closed.signal)
    this.#etag = typeof headers.etag === 'string' ? headers.etag : undefined
    return this.#last
  }
}
