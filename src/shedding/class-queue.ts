import { Rate } from './average.ts'
import { LEVELS, Usage } from './usage.ts'
import type { Permit, Shed, Work } from './work.ts'

const MAX_WAITING = 10_000
/** A class that loses this share of its requests may queue for its full patience. Losing more shortens the queue. */
const TOLERATED_LOSS = 0.03
/** A caller this many levels below those being refused uses clearly less than they do. */
const LIGHTER_LEVELS = 1.5

export interface Waiter {
  readonly work: Work
  readonly level: number
  readonly sinceMs: number
  readonly onTurn: (answer: Permit | Shed) => void
}

/** One class's waiting requests. The lightest caller goes first, and the heaviest is pushed out first. */
export class ClassQueue {
  readonly usage = new Usage()
  readonly admitted = new Rate()
  readonly refused = new Rate()
  size = 0
  /** How many may wait. */
  room = MAX_WAITING
  /** Each level's waiters, oldest first. */
  readonly #levels = Array.from({ length: LEVELS }, (): Set<Waiter> => new Set())
  /** A bit for each level that has waiters. */
  #occupied = 0
  /** The usual level of those refused. */
  #refusedLevel = 0

  /** The share of recent requests that were refused. */
  get loss(): number {
    return this.refused.perMs > 0 ? this.refused.perMs / (this.refused.perMs + this.admitted.perMs) : 0
  }

  get heaviestLevel(): number {
    return 31 - Math.clz32(this.#occupied)
  }

  /**
   * A burst may queue as long as it likes. A standing queue only delays the refusals, so the more of the class is
   * being refused, the less may wait: in the end just enough to fill the slots that it is given.
   */
  resize(patienceMs: number, latencyMs: number): void {
    const { loss } = this
    if (loss < TOLERATED_LOSS / 2) this.room = MAX_WAITING
    else {
      const waitMs = Math.max((patienceMs * TOLERATED_LOSS) / loss, latencyMs / 2)
      const fill = this.admitted.perMs * waitMs
      this.room = Math.min(MAX_WAITING, Math.ceil(fill + Math.min(2, 4 * (1 - loss))))
    }
  }

  /** The queue is short because of the callers being refused. One who uses far less may wait all the same. */
  hasRoomFor(level: number, waiting: number): boolean {
    if (waiting < this.room) return true
    return this.room > 0 && waiting < MAX_WAITING && level < this.#refusedLevel - LIGHTER_LEVELS
  }

  countRefusal(level: number): void {
    this.refused.add(1)
    this.#refusedLevel += 0.05 * (level - this.#refusedLevel)
  }

  add(waiter: Waiter): void {
    this.#levels[waiter.level]?.add(waiter)
    this.#occupied |= 1 << waiter.level
    this.size++
  }

  /** Returns whether it was still waiting. */
  remove(waiter: Waiter): boolean {
    const level = this.#levels[waiter.level]
    if (!level?.delete(waiter)) return false
    if (level.size === 0) this.#occupied &= ~(1 << waiter.level)
    this.size--
    return true
  }

  takeLightest(): Waiter | undefined {
    return this.#take(31 - Math.clz32(this.#occupied & -this.#occupied))
  }

  /** Takes one of the heaviest caller's waiters, if there is no room for it with `arriving` more. */
  takeExcess(arriving: number): Waiter | undefined {
    const level = this.heaviestLevel
    return this.hasRoomFor(level, this.size + arriving - 1) ? undefined : this.#take(level)
  }

  takeOlderThan(sinceMs: number): Waiter[] {
    const taken: Waiter[] = []
    for (const level of this.size > 0 ? this.#levels : []) {
      for (const waiter of level) {
        if (waiter.sinceMs >= sinceMs) break
        this.remove(waiter)
        taken.push(waiter)
      }
    }
    return taken
  }

  #take(level: number): Waiter | undefined {
    const waiter = this.#levels[level]?.values().next().value
    if (waiter) this.remove(waiter)
    return waiter
  }
}
