import { describe, inListOrder, MAX_INSPECTED, present, type Stored, spend } from './arithmetic.ts'
import { Claim } from './claim.ts'
import { type CounterKey, CounterKeys, isInPart, partsOf, subjectDigest } from './counter-keys.ts'
import { Counters } from './counters.ts'
import type { Shape } from './shape.ts'
import type { Charge, Counter, Selection } from './store.ts'

interface Occupancy {
  readonly key: CounterKey
  readonly shape: Shape
  inFlight: number
}

/**
 * The counters of this process and its requests in flight: the truth for the memory store, and the last known balances
 * for a shared one. A gateway has one ledger for life, whichever stores it uses.
 */
export class Ledger {
  readonly keys = new CounterKeys()
  readonly counters: Counters
  /** Apart from the counters, so that no flood can evict a request in flight. */
  readonly #occupied = new Map<number, Occupancy>()
  /** The units that each limit on failures holds for requests with no answer yet. */
  readonly #unsettled = new Map<number, number>()

  constructor(maxCounters?: number) {
    this.counters = new Counters(maxCounters)
  }

  readonly claim = (charge: Charge): Claim => new Claim(charge.rule, this.keys.of(charge), charge.cost)

  /** Judges a claim without charging it. Returns whether its counter was known. */
  examine(claim: Claim, nowMs: number): boolean {
    const { key, shape } = claim
    const found = this.counters.current(key, shape, nowMs)
    const inFlight = shape.concurrent > 0 ? (this.#occupied.get(key.id)?.inFlight ?? 0) : 0
    claim.judge(found ?? present(undefined, shape, nowMs), inFlight, nowMs)
    if (claim.limitsFailures) claim.unsettledUnits = this.#unsettled.get(key.id) ?? 0
    return found !== undefined
  }

  /** Charges a claim that has been judged, unless it did not fit. */
  take(claim: Claim): void {
    const { key, shape, found, units, atMs } = claim
    if (!found || claim.exceeded) return
    claim.taken = spend(shape, found, units, atMs)
    const seenAtMs = claim.decider === 'shared' ? atMs : undefined
    if (units > 0) this.counters.charged(key, shape, claim.taken, units, atMs, seenAtMs)
    if (claim.limitsFailures) {
      claim.isUnsettled = true
      this.#unsettled.set(key.id, (this.#unsettled.get(key.id) ?? 0) + units)
    }
    if (shape.concurrent === 0) return
    const occupancy = this.#occupied.get(key.id)
    if (occupancy) occupancy.inFlight++
    else this.#occupied.set(key.id, { key, shape, inFlight: 1 })
  }

  /** Moves the charge of a claim that was taken to `finalUnits`. Returns whether the counter changed. */
  settle(claim: Claim, finalUnits: number, nowMs: number): boolean {
    const { key } = claim
    if (claim.isUnsettled) {
      claim.isUnsettled = false
      const left = (this.#unsettled.get(key.id) ?? 0) - claim.units
      if (left > 0) this.#unsettled.set(key.id, left)
      else this.#unsettled.delete(key.id)
    }
    const units = finalUnits - claim.paid
    claim.paid = finalUnits
    return units !== 0 && this.counters.correct(key, claim.shape, units, claim.chargedAtMs, nowMs)
  }

  /** Ends the request of a claim that was taken. */
  release({ key, shape }: Claim): void {
    const occupancy = shape.concurrent > 0 ? this.#occupied.get(key.id) : undefined
    if (occupancy && --occupancy.inFlight === 0) this.#occupied.delete(key.id)
  }

  inspect(selection: Selection, nowMs: number): Counter[] {
    const parts = partsOf(selection)
    const found = new Map<number, Stored & { key: CounterKey }>()
    for (const { key, shape } of this.#occupied.values()) {
      const isSelected = parts.some((part): boolean => isInPart(part, key))
      if (isSelected) found.set(key.id, { key, shape, state: present(undefined, shape, nowMs) })
    }
    for (const [key] of this.counters.within(parts)) {
      const row = this.counters.get(key.id)
      if (row) found.set(key.id, { ...row, key })
    }
    const counters = [...found].flatMap(
      ([id, row]): Counter | [] =>
        describe(row, subjectDigest(row.key.subjectId), this.#occupied.get(id)?.inFlight ?? 0, nowMs) ?? [],
    )
    return counters.sort(inListOrder).slice(0, MAX_INSPECTED)
  }

  reset(selection: Selection): void {
    for (const [{ id }] of this.counters.within(partsOf(selection))) this.counters.remove(id)
  }
}
