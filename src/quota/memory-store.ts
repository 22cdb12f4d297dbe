import type { Clock } from '../clock.ts'
import { canBan, chargeWithBans } from './bans.ts'
import { Ledger } from './ledger.ts'
import type { Charge, Counter, Exceeded, Granted, QuotaStore, Selection } from './store.ts'
import { exceeded, Grant, type Settler } from './verdicts.ts'

/** Counts in this process, exactly as the Redis store counts for a fleet. */
export class MemoryStore implements QuotaStore {
  readonly #clock: Clock
  readonly #ledger: Ledger

  constructor(clock: Clock, ledger = new Ledger()) {
    this.#clock = clock
    this.#ledger = ledger
  }

  charge(charges: readonly Charge[]): Granted | Exceeded {
    return charges.some(canBan) ? (chargeWithBans(charges, this.#charge) as Granted | Exceeded) : this.#charge(charges)
  }

  readonly #charge = (charges: readonly Charge[]): Granted | Exceeded => {
    const nowMs = this.#nowMs()
    const claims = charges.map(this.#ledger.claim)
    let refused = false
    for (const claim of claims) {
      this.#ledger.examine(claim, nowMs)
      refused ||= claim.refuses
    }
    if (refused) return exceeded(claims)
    for (const claim of claims) this.#ledger.take(claim)
    return new Grant(claims, this.#settler)
  }

  async inspect(selection: Selection): Promise<Counter[]> {
    return this.#ledger.inspect(selection, this.#nowMs())
  }

  async reset(selection: Selection): Promise<void> {
    this.#ledger.reset(selection)
  }

  async close(): Promise<void> {}

  readonly #settler: Settler = {
    settle: (claim, finalUnits): void => {
      if (claim.taken && (finalUnits !== claim.paid || claim.isUnsettled))
        this.#ledger.settle(claim, finalUnits, this.#nowMs())
    },
    release: (claim): void => {
      if (claim.taken) this.#ledger.release(claim)
    },
  }

  #nowMs(): number {
    return Math.floor(this.#clock.unixMs())
  }
}
