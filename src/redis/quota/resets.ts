import type { Clock, Timer } from '../../clock.ts'
import type { GroupPart } from '../../quota/counter-keys.ts'
import type { Counters } from '../../quota/counters.ts'
import type { QuotaLink } from '../connection/link.ts'
import type { Arrears } from './arrears.ts'
import { IDLE_CHECK_EVERY_MS, resetsKey } from './data-loss.ts'
import { hashKey } from './quota-wire.ts'

const CONFIRM_EVERY_MS = 1000
/** By then even an idle gateway has heard. */
const CONFIRMATIONS = IDLE_CHECK_EVERY_MS / CONFIRM_EVERY_MS + 5

interface Reset extends GroupPart {
  /** By Redis's clock. */
  readonly atMs: number
}

/**
 * Makes a reset last. Gateways remember balances, for an outage or an emptied Redis, so each must hear of the reset and
 * forget. Until all have, the gateway that made it makes it again if Redis loses it.
 */
export class Resets {
  readonly #link: QuotaLink
  readonly #counters: Counters
  readonly #arrears: Arrears
  readonly #clock: Clock
  /** How many more times each is to be confirmed. */
  readonly #fresh = new Map<Reset, number>()
  #timer: Timer | undefined

  constructor(link: QuotaLink, counters: Counters, arrears: Arrears, clock: Clock) {
    this.#link = link
    this.#counters = counters
    this.#arrears = arrears
    this.#clock = clock
    link.onResets = (texts): void => this.#forget(texts.map((text): Reset => JSON.parse(text)))
  }

  async make(part: GroupPart): Promise<void> {
    const reset = { ...part, atMs: (await this.#run('reset', part)) as number }
    this.#fresh.set(reset, CONFIRMATIONS)
    this.#timer ??= this.#clock.after(CONFIRM_EVERY_MS, this.#confirmAll)
    await this.#announce(reset)
  }

  close(): void {
    this.#timer?.cancel()
    this.#fresh.clear()
  }

  readonly #confirmAll = async (): Promise<void> => {
    // The link has counted and logged a failure, and a round that fails does not count.
    for (const [reset, left] of [...this.#fresh]) await this.#confirm(reset, left).catch((): void => {})
    this.#timer = this.#fresh.size > 0 ? this.#clock.after(CONFIRM_EVERY_MS, this.#confirmAll) : undefined
  }

  async #confirm(reset: Reset, left: number): Promise<void> {
    const againAtMs = await this.#run('confirm', reset)
    if (!this.#fresh.delete(reset)) return
    const latest = againAtMs === null ? reset : { ...reset, atMs: againAtMs }
    if (latest !== reset) this.#fresh.set(latest, CONFIRMATIONS)
    else if (left > 1) this.#fresh.set(reset, left - 1)
    await this.#announce(latest)
  }

  #run(verb: 'reset' | 'confirm', { group, fields = [] }: GroupPart): Promise<number | null> {
    const hash = hashKey(this.#link.prefix, group)
    return this.#link.run('quota-owner', [hash], [verb, ...fields]) as Promise<number | null>
  }

  #announce(reset: Reset): Promise<unknown> {
    return this.#link.run('quota-owner', [resetsKey(this.#link.prefix)], ['announce', JSON.stringify(reset)])
  }

  #forget(resets: readonly Reset[]): void {
    for (const [{ id }, { atMs }] of this.#counters.within(resets)) {
      const newsAtMs = Math.max(this.#counters.get(id)?.seenAtMs ?? 0, this.#arrears.get(id)?.chargedAtMs ?? 0)
      if (newsAtMs <= atMs) this.#counters.remove(id)
    }
  }
}
