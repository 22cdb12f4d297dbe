import { correct, msUntilUsed, present, type Stored, usedNow } from './arithmetic.ts'
import { type CounterKey, type GroupPart, groupIdOf, isInPart } from './counter-keys.ts'
import { CounterTable, DEFAULT_MAX_ROWS, type Row } from './counter-table.ts'
import type { State } from './meter.ts'
import { changeRule, type Former, inZoneOf } from './rule-change.ts'
import { isLong, type Shape } from './shape.ts'

const MAX_FORMER_ROWS = DEFAULT_MAX_ROWS / 4

/** All that is known of one counter. */
export interface Entry extends Stored {
  readonly key: CounterKey
  readonly former: Former | undefined
}

/** Hears of changes to long quotas. */
export interface CounterWatcher {
  changed(id: number): void
  removed(): void
}

/** The balances of this process, each with its former rule if it has one. */
export class Counters {
  watcher: CounterWatcher | undefined
  /** Whether nothing was ever stored. */
  isUnused = true
  readonly #table: CounterTable
  readonly #formers = new CounterTable(MAX_FORMER_ROWS)
  /** Spares every request a second lookup, except for a while after a rule has changed. */
  #formersUntilMs = 0

  constructor(maxCounters?: number) {
    this.#table = new CounterTable(maxCounters)
  }

  get(id: number): Row | undefined {
    return this.#table.get(id)
  }

  entry(id: number, nowMs: number): Entry | undefined {
    const [key, row] = [this.#table.keyOf(id), this.#table.get(id)]
    return key && row && { key, shape: row.shape, state: row.state, former: this.#former(id, nowMs) }
  }

  /** Where a counter stands under `shape`. Undefined if it is unknown. */
  current(key: CounterKey, shape: Shape, nowMs: number): State | undefined {
    const stored = this.#table.get(key.id)
    if (!stored) return undefined
    const row = inZoneOf(stored, shape)
    // A changed rule or a stepped clock must count from now, even if nothing is then charged.
    if (row.shape !== shape) {
      const { state, former } = changeRule(row, this.#former(key.id, nowMs), shape, nowMs)
      this.put({ key, shape, state, former }, nowMs)
      return state
    }
    const state = present(row, shape, nowMs)
    if (state !== row.state || row !== stored) this.set(key, shape, state, nowMs)
    return state
  }

  /** Stores the result of a charge of `units`. */
  charged(key: CounterKey, shape: Shape, state: State, units: number, nowMs: number, seenAtMs?: number): void {
    this.#correctFormer(key, units, nowMs, nowMs)
    this.set(key, shape, state, nowMs, seenAtMs)
  }

  /** Adds `units` to a charge that was made under `charged`. Returns whether the counter changed. */
  correct(key: CounterKey, charged: Shape, units: number, chargedAtMs: number, nowMs: number): boolean {
    // The stored shape may come from a newer policy than the charge's. A full counter is as good as none.
    const stored = this.#table.get(key.id)
    const row = stored && inZoneOf(stored, charged)
    const shape = row && (usedNow(row, nowMs) > 0 || this.#former(key.id, nowMs)) ? row.shape : charged
    const found = present(row, shape, nowMs)
    const state = correct(shape, found, units, chargedAtMs, nowMs)
    this.#correctFormer(key, units, chargedAtMs, nowMs)
    if (row || units > 0) this.set(key, shape, state, nowMs)
    return state !== found
  }

  set(key: CounterKey, shape: Shape, state: State, nowMs: number, seenAtMs?: number): void {
    const former = this.#former(key.id, nowMs)
    const untilMs = Math.max(nowMs + msUntilUsed(shape, state, 0, nowMs), former?.untilMs ?? 0)
    this.#table.set(key, shape, state, untilMs, nowMs, seenAtMs)
    this.isUnused = false
    if (this.watcher && (isLong(shape) || (former && isLong(former.shape)))) this.watcher.changed(key.id)
  }

  markSeen(id: number, seenAtMs: number): void {
    this.#table.markSeen(id, seenAtMs)
  }

  put({ key, shape, state, former }: Entry, nowMs: number): void {
    if (former) {
      this.#formers.set(key, former.shape, former.state, former.untilMs, nowMs)
      this.#formersUntilMs = Math.max(this.#formersUntilMs, former.untilMs)
    }
    this.set(key, shape, state, nowMs)
  }

  /** The ids of the counters that are long quotas or were before a change, up to 1,024 at a time. Some come twice. */
  *longIds(nowMs: number): Generator<number[]> {
    yield* this.#table.ids(isLong, nowMs)
    yield* this.#formers.ids(isLong, nowMs)
  }

  /** Each counter that is in one of the parts, with that part. Some come twice. */
  *within<Part extends GroupPart>(parts: readonly Part[]): Generator<[CounterKey, Part]> {
    const byGroup = new Map<number, Part[]>()
    for (const part of parts) byGroup.set(groupIdOf(part), [...(byGroup.get(groupIdOf(part)) ?? []), part])
    const groupIds = new Set(byGroup.keys())
    for (const key of [...this.#table.keysIn(groupIds), ...this.#formers.keysIn(groupIds)]) {
      for (const part of byGroup.get(key.groupId) ?? []) if (isInPart(part, key)) yield [key, part]
    }
  }

  remove(id: number): void {
    this.#table.remove(id)
    this.#formers.remove(id)
    this.watcher?.removed()
  }

  #former(id: number, nowMs: number): Former | undefined {
    const row = nowMs < this.#formersUntilMs ? this.#formers.get(id) : undefined
    return row && nowMs < row.untilMs ? row : undefined
  }

  #correctFormer(key: CounterKey, units: number, chargedAtMs: number, nowMs: number): void {
    const former = this.#former(key.id, nowMs)
    if (!former) return
    const state = correct(former.shape, present(former, former.shape, nowMs), units, chargedAtMs, nowMs)
    this.#formers.set(key, former.shape, state, former.untilMs, nowMs)
  }
}
