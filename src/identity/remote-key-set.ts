import type { JSONWebKeySet } from 'jose'
import { Agent, request } from 'undici'
import type { Clock, Timer } from '../clock.ts'
import type { Log } from '../log.ts'
import { parseKeySet } from '../policy/key-set.ts'

const REFRESH_MS = 300_000
const FIRST_RETRY_MS = 500
const LAST_RETRY_MS = 10_000
const FETCH_TIMEOUT_MS = 5000
const MAX_BYTES = 2 ** 20
/** However many tokens name a key that is not in the set, they cause one fetch in this time. */
export const UNKNOWN_KEY_COOLDOWN_MS = 5000
/** A slow key server must not hold requests for long. */
const UNKNOWN_KEY_WAIT_MS = 1000

/** A JWKS kept fresh from its URL. The last good keys stay for as long as fetching fails. */
export class RemoteKeySet {
  readonly #url: URL
  readonly #clock: Clock
  readonly #log: Log
  readonly #agent = new Agent({ maxResponseSize: MAX_BYTES })
  /** The same object for as long as the keys are the same. */
  #keys: JSONWebKeySet | undefined
  #fetching: Promise<void> | undefined
  #timer: Timer | undefined
  #failures = 0
  #lastDemandMs = -Infinity
  #demand: Promise<void> = Promise.resolve()
  #closed = false

  constructor(url: URL, { clock, log }: { clock: Clock; log: Log }, lastGoodKeys: JSONWebKeySet | undefined) {
    this.#url = url
    this.#clock = clock
    this.#log = log
    this.#keys = lastGoodKeys
    this.#refresh()
  }

  get keys(): JSONWebKeySet | undefined {
    return this.#keys
  }

  /** A token names a key that is not in the set, which is how a rotation first shows. */
  lookForNewKeys(): Promise<void> {
    const nowMs = this.#clock.nowMs()
    if (this.#closed || nowMs - this.#lastDemandMs < UNKNOWN_KEY_COOLDOWN_MS) return this.#demand
    this.#lastDemandMs = nowMs
    this.#demand = new Promise((resolve): void => {
      const patience = this.#clock.after(UNKNOWN_KEY_WAIT_MS, resolve)
      this.#refresh().then((): void => {
        patience.cancel()
        resolve()
      })
    })
    return this.#demand
  }

  close(): void {
    if (!this.#closed) this.#agent.destroy()
    this.#closed = true
    this.#timer?.cancel()
  }

  #refresh(): Promise<void> {
    this.#timer?.cancel()
    this.#fetching ??= this.#update().then((): void => {
      this.#fetching = undefined
      if (this.#closed) return
      const retryMs = Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** (this.#failures - 1))
      this.#timer = this.#clock.after(this.#failures === 0 ? REFRESH_MS : retryMs, (): unknown => this.#refresh())
    })
    return this.#fetching
  }

  async #update(): Promise<void> {
    // Its query could hold a credential.
    const jwks = `${this.#url.origin}${this.#url.pathname}`
    try {
      const keys = await this.#fetch()
      if (JSON.stringify(keys) !== JSON.stringify(this.#keys)) this.#keys = keys
      if (this.#failures > 0) this.#log.info({ jwks }, 'fetched the JWKS again')
      this.#failures = 0
    } catch (error) {
      if (this.#closed || this.#failures++ > 0) return
      const effect = this.#keys ? 'keeping the last good keys' : 'its tokens count as anonymous until it answers'
      this.#log.warn({ jwks, reason: (error as Error).message }, `cannot fetch the JWKS; ${effect}`)
    }
  }

  async #fetch(): Promise<JSONWebKeySet> {
    const { statusCode, body } = await request(this.#url, {
      dispatcher: this.#agent,
      headers: { accept: 'application/json', 'user-agent': 'spillway' },
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
      reset: true,
    })
    const text = await body.text()
    if (statusCode !== 200) throw new Error(`it answered ${statusCode}`)
    return parseKeySet(text)
  }
}
