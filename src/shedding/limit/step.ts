import { mayBeCached } from '../measure/baseline.ts'
import { type Reading, readingOf, shortestSpanMs } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { Tick } from '../measure/tick.ts'
import { CALLS, LIMIT, PACING } from '../tuning.ts'

/** A stay at an open limit that holds requests back. It lasts until a queue in the service would have shown. */
export class Step {
  readonly #sinceMs: number
  readonly #firstLimit: number
  /** When answers last raised the limit by much, and to what. */
  #grown: { atMs: number; limit: number }

  constructor(limit: number, nowMs: number) {
    this.#sinceMs = nowMs
    this.#firstLimit = limit
    this.#grown = { atMs: nowMs, limit }
  }

  /** Returns the next limit, or that this one has met a queue, or undefined to wait. */
  judge(
    limit: number,
    routes: ReadonlySet<RouteStats>,
    reading: Reading,
    heldRank: number,
    { gateways, lateRank, nowMs }: Tick,
  ): number | 'queue' | undefined {
    if (limit > LIMIT.agreement * this.#grown.limit) this.#grown = { atMs: nowMs, limit }
    const stuckMs = nowMs - this.#grown.atMs
    if (!reading.onTime) {
      const late = readingOf([...routes].filter(({ bystander }): boolean => !bystander))
      return stuckMs < Math.max(PACING.stepLatencies * late.unloadedMs, shortestSpanMs(gateways)) ? undefined : 'queue'
    }

    const above = [...routes].filter(({ rank, baseline }): boolean => rank < heldRank && baseline.known)
    const { unloadedMs, inFlight, estimatedWorkers, inflation, delayMs = 0 } = readingOf(above)
    const stepMs = Math.max(PACING.stepLatencies * unloadedMs, PACING.minStepMs)
    const undelayed = inflation < LIMIT.agreement || delayMs < CALLS.minLateMs
    // Calls that are very quick, or whose latency varies widely, can queue without ever turning late.
    if (!undelayed || inFlight > LIMIT.gain * estimatedWorkers + 2)
      return stuckMs > PACING.failedSteps * stepMs ? 'queue' : undefined
    // Routes that were set apart may share workers after all.
    if (lateRank < heldRank) return undefined
    const quick = heldRank < Infinity && stepMs === PACING.minStepMs && inflation < LIMIT.agreement
    if (quick && this.#isPassedBy(above)) return Math.max(limit, PACING.gain * this.#firstLimit)
    return stuckMs < stepMs ? undefined : 2 * limit
  }

  /** Whether calls that were sent after the step's own have come back on time. */
  #isPassedBy(routes: readonly RouteStats[]): boolean {
    const hasPassed = ({ sentMs }: RouteStats): boolean => sentMs.answered >= this.#sinceMs
    // A cache hit would pass any queue, and so would a route that is not behind it.
    const mayQueue = (route: RouteStats): boolean =>
      route.late > 0 || mayBeCached(route.baseline) || (route.inFlight > 0 && !hasPassed(route))
    return routes.some(hasPassed) && !routes.some(mayQueue)
  }
}
