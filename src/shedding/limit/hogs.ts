import { sum } from '../average.ts'
import type { Reading } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { GROUPING, LIMIT, PACING } from '../tuning.ts'
import type { Capacity } from './capacity.ts'
import { outgrowsPause } from './pause.ts'
import type { State } from './state.ts'

interface Victim {
  readonly routes: ReadonlySet<RouteStats>
  readonly state: State
  readonly capacity: Capacity | undefined
  readonly reading: Reading
  readonly throughputRatio: number
}

interface Hog {
  /** The calls that its own bottleneck had in flight when it came under suspicion. */
  readonly inFlight: number
  firstAnsweredMs: number
}

/**
 * The routes whose slow calls may have taken every worker from one bottleneck. That leaves it no answers to show a delay
 * by, just as a pause does. But a pause stops the slow calls too, and ends for all routes at once.
 */
export class Hogs {
  readonly suspects = new Map<RouteStats, Hog>()
  readonly #victim: Victim

  constructor(victim: Victim) {
    this.#victim = victim
  }

  /** Whether a route of another bottleneck is under suspicion. */
  get outside(): boolean {
    return [...this.suspects.keys()].some((route): boolean => !this.#victim.routes.has(route))
  }

  /** Call it at each tick, with every route of the upstream and its bottleneck. */
  update(placed: ReadonlyMap<RouteStats, Pick<Victim, 'routes'>>, nowMs: number): void {
    const { state, routes, reading, capacity, throughputRatio } = this.#victim
    if (capacity || state.name === 'stalled' || reading.onTime) {
      this.suspects.clear()
      return
    }
    const lateMs = Math.max(...[...routes].map(({ pace }): number => pace.lateMs))
    const paused = [...routes].some(({ pace }): boolean => pace.paused)
    const delayed = state.name !== 'open' || paused || lateMs > this.#lastingMs
    // If it is being answered faster than before, its own load explains the queue.
    for (const [route, home] of delayed && throughputRatio < LIMIT.inflated ? placed : []) {
      if (this.suspects.has(route) || !outgrowsPause(route, lateMs) || wouldStarve(route, routes)) continue
      const inFlight = sum(home.routes, (each): number => each.inFlight)
      this.suspects.set(route, { inFlight, firstAnsweredMs: Infinity })
    }
    for (const [{ news }, hog] of this.suspects)
      if (news.answered > 0) hog.firstAnsweredMs = Math.min(hog.firstAnsweredMs, nowMs)
  }

  /** Whether the victim has stayed late for long after the hog's calls began to be answered. */
  isProven({ firstAnsweredMs }: Hog, nowMs: number): boolean {
    return nowMs - firstAnsweredMs > this.#lastingMs
  }

  /** Slow calls are late for a latency or two by chance. */
  get #lastingMs(): number {
    return Math.max(GROUPING.lastingMs, PACING.stepLatencies * this.#victim.reading.unloadedMs)
  }
}

/** Under a common limit, a hog keeps the slots from every class that is not above it. */
function wouldStarve(hog: RouteStats, victims: ReadonlySet<RouteStats>): boolean {
  return [...victims].every(({ rank }): boolean => rank >= hog.rank)
}
