import type { Clock, Timer } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { KeyList } from '../../policy/keys/key-list.ts'
import { nameOf } from '../../policy/keys/origin.ts'
import type { KeyUrl } from '../../policy/model.ts'
import { KeyEndpoint } from './key-endpoint.ts'

const FIRST_RETRY_MS = 500
const LAST_RETRY_MS = 10_000
const CONFIRM_AFTER_MS = 2000

export interface KeysContext {
  readonly clock: Clock
  readonly log: Log
  /** A URL has given another list. */
  onKeys(): void
}

/** A key list kept fresh from its URL. The last good one stays for as long as fetching fails. */
export class RemoteKeyList {
  list: KeyList | undefined
  /** The latest fetch. It never rejects. */
  fetching: Promise<void>
  readonly #name: string
  readonly #endpoint: KeyEndpoint
  readonly #context: KeysContext
  #everyMs: number
  #timer: Timer | undefined
  #failures = 0
  #reason: string | undefined
  /** How many keys the last answer had, if it was held back for having fewer than `list`. */
  #shortSize: number | undefined
  #closed = false

  constructor(origin: KeyUrl, context: KeysContext) {
    this.#name = nameOf(origin)
    this.#endpoint = new KeyEndpoint(origin)
    this.#context = context
    this.#everyMs = origin.everyMs
    this.fetching = this.#refresh()
  }

  /** Whether the last fetch failed, or its answer was held back. */
  get isStale(): boolean {
    return this.#failures > 0 || this.#shortSize !== undefined
  }

  repeatEvery(everyMs: number): void {
    if (everyMs === this.#everyMs) return
    this.#everyMs = everyMs
    if (this.#timer) this.#schedule()
  }

  close(): void {
    this.#closed = true
    this.#endpoint.close()
    this.#timer?.cancel()
  }

  async #refresh(): Promise<void> {
    const { log } = this.#context
    this.#timer = undefined
    try {
      this.#take(await this.#endpoint.fetch())
      if (this.#failures > 0) log.info({ keys: this.#name }, 'fetched the key list again')
      this.#failures = 0
      this.#reason = undefined
    } catch (error) {
      const reason = (error as Error).message || (error as NodeJS.ErrnoException).code
      const effect = this.list ? 'keeping the last good one' : 'its keys are unknown until it answers'
      if (!this.#closed && reason !== this.#reason)
        log.warn({ keys: this.#name, reason }, `cannot fetch a key list; ${effect}`)
      this.#failures++
      this.#reason = reason
    }
    if (!this.#closed) this.#schedule()
  }

  /**
   * An export that dies halfway can still end its answer properly, and the keys' grace would be over before the next
   * fetch. So a list that has shrunk counts once a second answer has as many keys.
   */
  #take(list: KeyList): void {
    const { size } = list.keys
    const isInDoubt = size < (this.list?.keys.size ?? 0) && size !== this.#shortSize
    this.#shortSize = isInDoubt ? size : undefined
    if (isInDoubt || list === this.list) return
    this.list = list
    this.#context.onKeys()
  }

  #schedule(): void {
    const retryMs = Math.min(FIRST_RETRY_MS * 2 ** (this.#failures - 1), this.list ? Infinity : LAST_RETRY_MS)
    const soonMs = this.#failures > 0 ? retryMs : this.#shortSize === undefined ? Infinity : CONFIRM_AFTER_MS
    this.#timer?.cancel()
    this.#timer = this.#context.clock.after(Math.min(soonMs, this.#everyMs), (): void => {
      this.fetching = this.#refresh()
    })
  }
}
