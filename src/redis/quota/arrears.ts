import type { CounterKey } from '../../quota/counter-keys.ts'
import type { CounterWatcher } from '../../quota/counters.ts'
import { isLong, type Shape } from '../../quota/shape.ts'

/** About 30 MB. In an outage with more callers than this, the later ones are charged only if Redis returns empty. */
const MAX_COUNTERS = 250_000

export interface Arrear {
  /** Units that Redis was never sent. Negative after refunds. */
  owed: number
  /** Units that it was sent, in calls that got no answer. */
  unsure: number
  /** When the latest of them was charged, which a refund must name. */
  chargedAtMs: number
}

interface Subject {
  readonly key: CounterKey
  readonly shape: Shape
}

/** What this gateway has yet to tell Redis of each long quota. A short one has refilled before that would matter. */
export class Arrears {
  watcher: Pick<CounterWatcher, 'changed'> | undefined
  readonly #byId = new Map<number, Arrear>()

  get size(): number {
    return this.#byId.size
  }

  ids(): number[] {
    return [...this.#byId.keys()]
  }

  get(id: number): Readonly<Arrear> | undefined {
    return this.#byId.get(id)
  }

  add({ key, shape }: Subject, kind: 'owed' | 'unsure', units: number, chargedAtMs: number): void {
    if (units === 0 || !isLong(shape)) return
    const arrear = this.#byId.get(key.id) ?? { owed: 0, unsure: 0, chargedAtMs }
    arrear[kind] += units
    arrear.unsure = Math.max(0, arrear.unsure)
    arrear.chargedAtMs = chargedAtMs
    if (arrear.owed === 0 && arrear.unsure === 0) this.#byId.delete(key.id)
    else if (this.#byId.size < MAX_COUNTERS) this.#byId.set(key.id, arrear)
    this.watcher?.changed(key.id)
  }

  take(id: number): Arrear | undefined {
    const arrear = this.#byId.size > 0 ? this.#byId.get(id) : undefined
    if (!arrear) return undefined
    this.#byId.delete(id)
    this.watcher?.changed(id)
    return arrear
  }

  /** Another gateway may have sent them all. */
  doubt(): void {
    for (const arrear of this.#byId.values()) {
      arrear.unsure = Math.max(0, arrear.unsure + arrear.owed)
      arrear.owed = 0
    }
  }
}
