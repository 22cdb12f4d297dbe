import { describe, inListOrder, MAX_INSPECTED, meterOf, present, spend, usedNow } from './arithmetic.ts'
import { Claim } from './claim.ts'
import { type CounterKey, CounterKeys, groupIdOf, subjectDigest } from './counter-keys.ts'
import { CounterTable } from './counter-table.ts'
import type { State } from './meter.ts'
import type { Shape } from './shape.ts'
import type { Charge, Counter } from './store.ts'

interface Occupancy {
  readonly key: CounterKey
  readonly shape: Shape
  inFlight: number
}

/** The counters of this process: the truth for the memory store, and the last known balances for a shared one. */
export class Ledger {
  readonly #keys = new CounterKeys()
  readonly #table: CounterTable
  /** Apart from the table, so that no flood can evict a request in flight. */
  readonly #occupied = new Map<number, Occupancy>()

  constructor(maxCounters?: number) {
    this.#table = new CounterTable(maxCounters)
  }

  readonly claim = (charge: Charge): Claim => new Claim(charge.rule, this.#keys.of(charge), charge.cost)

  /** Judges a claim without charging it. Returns whether its counter was known. */
  examine(claim: Claim, nowMs: number): boolean {
    const { key, shape } = claim
    const stored = this.#table.get(key)
    const found = present(stored, shape, nowMs)
    // A changed rule or a stepped clock must count from now, even if this claim is then refused.
    if (stored && (found !== stored.state || shape !== stored.shape)) this.#table.set(key, shape, found, nowMs)
    claim.judge(found, shape.concurrent > 0 ? (this.#occupied.get(key.id)?.inFlight ?? 0) : 0, nowMs)
    return stored !== undefined
  }

  /** Charges a claim that has been judged, unless it did not fit. */
  take(claim: Claim): void {
    const { key, shape, found, atMs } = claim
    if (!found || claim.exceeded) return
    claim.taken = spend(shape, found, claim.units, atMs)
    if (claim.units > 0) this.#table.set(key, shape, claim.taken, atMs)
    if (shape.concurrent === 0) return
    const occupancy = this.#occupied.get(key.id)
    if (occupancy) occupancy.inFlight++
    else this.#occupied.set(key.id, { key, shape, inFlight: 1 })
  }

  /** Ends a claim that was taken, adding `units` to its charge. Returns whether the counter changed. */
  finish(claim: Claim, units: number, nowMs: number): boolean {
    const { key } = claim
    const occupancy = claim.shape.concurrent > 0 ? this.#occupied.get(key.id) : undefined
    if (occupancy && --occupancy.inFlight === 0) this.#occupied.delete(key.id)
    if (units === 0) return false

    // The stored shape may come from a newer policy than the claim's. A full counter is as good as none.
    const stored = this.#table.get(key)
    const shape = stored && usedNow(stored, nowMs) > 0 ? stored.shape : claim.shape
    const found = present(stored, shape, nowMs)
    const state =
      units > 0 ? spend(shape, found, units, nowMs) : meterOf(shape).add(shape, found, units, claim.chargedAtMs, nowMs)
    if (stored || units > 0) this.#table.set(key, shape, state, nowMs)
    return state !== found
  }

  /** Replaces a counter with what the shared store holds. */
  adopt(key: CounterKey, shape: Shape, state: State, nowMs: number): void {
    this.#table.set(key, shape, state, nowMs)
  }

  inspect(owner: string, nowMs: number): Counter[] {
    const groupId = groupIdOf(owner)
    const rows = this.#table.list(groupId)
    const listed = new Set(rows.map((row): number => row.id))
    for (const { key, shape } of this.#occupied.values()) {
      if (key.groupId !== groupId || listed.has(key.id)) continue
      rows.push({ id: key.id, subjectId: key.subjectId, shape, state: present(undefined, shape, nowMs) })
    }
    const counters = rows.flatMap(
      (row): Counter | [] =>
        describe(row, subjectDigest(row.subjectId), this.#occupied.get(row.id)?.inFlight ?? 0, nowMs) ?? [],
    )
    return counters.sort(inListOrder).slice(0, MAX_INSPECTED)
  }

  reset(owner: string): void {
    this.#table.remove(groupIdOf(owner))
  }
}
