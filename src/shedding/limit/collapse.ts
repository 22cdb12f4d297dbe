import { sum } from '../average.ts'
import { usualPerMsOf } from '../measure/pace.ts'
import type { Reading } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { CALLS, LIMIT, PACING } from '../tuning.ts'
import { Capacity } from './capacity.ts'

export interface Stalling {
  readonly routes: ReadonlySet<RouteStats>
  readonly limit: number
  readonly capacity: Capacity | undefined
  readonly reading: Reading
}

/** Finds the capacity to go on with after a stall. If a queue outlasted the clients, the same limit would build it again. */
export class Collapse {
  #resumedMs = -Infinity
  /** The fewest calls in flight at any of the stalls that have followed one another. */
  #inFlight = Infinity

  /** Call it as a stall begins. Undefined if the search must start over. */
  capacityAfter({ routes, limit, capacity, reading }: Stalling, nowMs: number): Capacity | undefined {
    // A queue makes answers slow before they stop. A hang does not, and shows nothing that would justify refusals.
    const queued = reading.inflation >= LIMIT.gain
    const relapse = nowMs - this.#resumedMs < LIMIT.relapseMs + CALLS.parkedLatencies * reading.unloadedMs
    this.#inFlight = Math.min(limit, reading.inFlight, relapse ? this.#inFlight : Infinity)
    // No measurement or probe can end between such stalls, so the limit halves until one can.
    if (relapse && this.#inFlight > PACING.spareSlots)
      return new Capacity(this.#inFlight / 2 / LIMIT.gain, nowMs, { probed: queued })
    return capacity ?? (queued ? capacityBefore(routes, reading, nowMs) : undefined)
  }

  countResumed(nowMs: number): void {
    this.#resumedMs = nowMs
  }
}

/** Only if answers came as fast as ever. After a slowdown or a loss of workers, they are fewer. */
function capacityBefore(routes: ReadonlySet<RouteStats>, reading: Reading, nowMs: number): Capacity | undefined {
  const timed = [...routes].filter(({ baseline }): boolean => baseline.trusted)
  const answeringMs = Math.max(1, reading.unloadedMs, ...timed.map(({ pace }): number => pace.answeringMs))
  const answersPerMs = sum(timed, ({ pace }): number => pace.answered) / answeringMs
  if (answersPerMs <= usualPerMsOf(timed)) return undefined
  const workMs = sum(timed, ({ pace, baseline }): number => pace.answered * baseline.meanMs)
  return new Capacity(workMs / answeringMs, nowMs)
}
