import type { Clock } from '../clock.ts'
import type { Claim } from './claim.ts'
import { Ledger } from './ledger.ts'
import type { Charge, Counter, Exceeded, Granted, QuotaStore } from './store.ts'
import { exceeded, Grant } from './verdicts.ts'

/** Counts in this process, exactly as the Redis store counts for a fleet. */
export class MemoryStore implements QuotaStore {
  readonly #clock: Clock
  readonly #ledger: Ledger

  constructor(clock: Clock, maxCounters?: number) {
    this.#clock = clock
    this.#ledger = new Ledger(maxCounters)
  }

  charge(charges: readonly Charge[]): Granted | Exceeded {
    const nowMs = this.#nowMs()
    const claims = charges.map(this.#ledger.claim)
    let refused = false
    for (const claim of claims) {
      this.#ledger.examine(claim, nowMs)
      refused ||= claim.refuses
    }
    if (refused) return exceeded(claims)
    for (const claim of claims) this.#ledger.take(claim)
    return new Grant(claims, this.#finish)
  }

  async inspect(owner: string): Promise<Counter[]> {
    return this.#ledger.inspect(owner, this.#nowMs())
  }

  async reset(owner: string): Promise<void> {
    this.#ledger.reset(owner)
  }

  async close(): Promise<void> {}

  readonly #finish = (claim: Claim, finalUnits: number): void => {
    if (claim.taken) this.#ledger.finish(claim, finalUnits - claim.units, this.#nowMs())
  }

  #nowMs(): number {
    return Math.floor(this.#clock.unixMs())
  }
}
