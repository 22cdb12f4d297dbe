import dns, { type LookupAddress } from 'node:dns'
import type { Clock, Timer } from '../../../clock.ts'
import type { Log } from '../../../log.ts'
import { FamilyChoice } from './family-choice.ts'
import { RecentAnswers } from './recent-answers.ts'

const INTERVAL_MS = 2000
/** How long after a look-up began a start, or a call that could not connect, stops waiting for it. */
const WAIT_MS = 1000
/** A look-up cannot be cancelled, and holds one of Node's few threads. So the next waits this long for it. */
const GIVE_UP_MS = 30_000
const NO_ANSWER = Object.assign(new Error('The resolver gave no answer'), { code: 'ETIMEDOUT' })

/** Follows the addresses of one URL's host name. */
export class NameWatcher {
  /** Sorted, and of one family. Empty until the first answer; a look-up that fails changes nothing. */
  addresses: readonly string[] = []
  readonly #url: string
  readonly #clock: Clock
  readonly #log: Log
  readonly #onChange: () => void
  readonly #family: FamilyChoice
  readonly #recent = new RecentAnswers()
  /** Set while a look-up is under way. */
  #waiting: Promise<void> | undefined
  #next: Timer | undefined
  #failing = false
  #closed = false

  constructor(url: string, { clock, log }: { clock: Clock; log: Log }, onChange: () => void) {
    const { port, protocol } = new URL(url)
    this.#url = url
    this.#clock = clock
    this.#log = log
    this.#onChange = onChange
    this.#family = new FamilyChoice(Number(port) || (protocol === 'https:' ? 443 : 80))
    void this.#lookUpNow()
  }

  /** Resolves once the look-up that is under way has ended, or is no longer worth waiting for. */
  async settled(): Promise<void> {
    await this.#waiting
  }

  /** For when an address takes no connections, since the name may have moved. Resolves as `settled` does. */
  async lookAgain(): Promise<void> {
    this.#family.doubt()
    if (!this.#closed) await (this.#waiting ?? this.#lookUpNow())
  }

  close(): void {
    this.#closed = true
    this.#next?.cancel()
  }

  #lookUpNow(): Promise<void> {
    this.#next?.cancel()
    this.#waiting = new Promise((resolve): void => {
      const patience = this.#clock.after(WAIT_MS, resolve)
      void this.#follow().finally((): void => {
        patience.cancel()
        this.#waiting = undefined
        if (!this.#closed) this.#next = this.#clock.after(INTERVAL_MS, () => this.#lookUpNow())
        resolve()
      })
    })
    return this.#waiting
  }

  async #follow(): Promise<void> {
    const answer = await this.#ask().catch((error) => this.#failed(error))
    if (!answer || this.#closed) return
    if (this.#failing) this.#log.info({ url: this.#url }, "the upstream's name resolves again")
    this.#failing = false
    const addresses = this.#recent.add(await this.#family.among(answer), this.#clock.nowMs())
    if (this.#closed || addresses.join() === this.addresses.join()) return
    this.addresses = addresses
    this.#onChange()
  }

  /** Asks as Node does when it connects to a name, so that the hosts file and search domains apply. */
  #ask(): Promise<LookupAddress[]> {
    return new Promise((resolve, reject): void => {
      const deadline = this.#clock.after(GIVE_UP_MS, (): void => reject(NO_ANSWER))
      const hints = process.platform === 'win32' ? 0 : dns.ADDRCONFIG
      dns.lookup(new URL(this.#url).hostname, { all: true, hints }, (error, answer): void => {
        deadline.cancel()
        if (error || answer.length === 0) reject(error ?? NO_ANSWER)
        else resolve(answer)
      })
    })
  }

  #failed({ code }: NodeJS.ErrnoException): undefined {
    const fields = { url: this.#url, code, addressesKept: this.addresses.length }
    if (!this.#failing && !this.#closed) this.#log.warn(fields, "the upstream's name does not resolve")
    this.#failing = true
  }
}
