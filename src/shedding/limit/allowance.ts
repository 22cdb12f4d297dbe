import { PRIORITIES } from '../../policy/priority.ts'
import { clamp, sum } from '../average.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { ALLOWANCE, GROUPING, LIMIT } from '../tuning.ts'

type Windows = readonly ThroughputWindow[]

/**
 * Lets some calls of the routes that are being shed go ahead, while nothing shows those routes to be behind the queue.
 * A short delay never shows in slow or rare calls. But calls that share workers take them from the rest, so a large
 * allowance is given and withdrawn in turn. If the service does that much more work with it, its routes leave.
 */
export class Allowance {
  readonly #routes: ReadonlySet<RouteStats>
  /** The highest class that is being held back. */
  #heldRank = Infinity
  #windows: ThroughputWindow[] = []
  /** While it is withdrawn, the measurements from before. */
  #given: Windows | undefined
  /** Log odds that its routes have workers of their own, by the work that is done. */
  #outside = 0
  /** Log odds that they are behind the queue, by their latency as a whole. */
  #behind = 0
  #restsUntilMs = 0

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  covers({ rank, evidence }: RouteStats): boolean {
    return !this.#given && rank >= this.#heldRank && !evidence.isBehind
  }

  countDelay(evidence: number): void {
    this.#behind = clamp(this.#behind + evidence, 0, GROUPING.releaseEvidence)
  }

  /** Call it at each tick, with the highest class that waits. */
  offer(waitingRank: number, nowMs: number): void {
    if (waitingRank === Infinity) return
    // Unless routes that do queue want more slots, nothing would be seen to take from them.
    const contested = [...this.#routes].some(
      ({ rank, evidence, reportedMs }): boolean =>
        evidence.isBehind && rank >= waitingRank && reportedMs > nowMs - LIMIT.idleMs,
    )
    const due = contested && this.#behind < GROUPING.behindEvidence && nowMs >= this.#restsUntilMs
    this.#heldRank = due ? waitingRank : Infinity
  }

  /** Call it for each measurement under a limit. */
  measure(window: ThroughputWindow, nowMs: number): void {
    if (this.#heldRank === Infinity || !window.throttled) [this.#windows, this.#given] = [[], undefined]
    else if (this.#windows.push(window) > ALLOWANCE.windows) this.#turn(this.#windows.splice(0).slice(1), nowMs)
  }

  /** The first window of a turn is left out, since calls from before are still being answered in it. */
  #turn(windows: Windows, nowMs: number): void {
    const given = this.#given
    const all = workersOf(windows, (): boolean => true)
    this.#given = undefined
    if (!given) {
      if (workersOf(windows, (route): boolean => this.covers(route)) > ALLOWANCE.freeShare * all) this.#given = windows
      return
    }
    // By class, since a low one may only have taken the place of a higher one.
    const added = sum(PRIORITIES.keys(), (rank): number => {
      const counts = (route: RouteStats): boolean => route.rank === rank && this.covers(route)
      return Math.max(0, workersOf(given, counts) - workersOf(windows, counts))
    })
    const gained = workersOf(given, (): boolean => true) - all
    // Two turns of a few measurements, each with an error of about a tenth.
    const variance = (2 * (all / 10) ** 2) / windows.length
    this.#outside += (added * (gained - added / 2)) / (variance + (added / 5) ** 2)
    if (this.#outside >= GROUPING.releaseEvidence) {
      for (const { evidence } of this.#routes) if (!evidence.isBehind) evidence.outside = GROUPING.releaseEvidence
    } else if (this.#outside <= -GROUPING.behindEvidence) this.#restsUntilMs = nowMs + LIMIT.memoryMs
    else return
    this.#outside = 0
  }
}

function workersOf(windows: Windows, counts: (route: RouteStats) => boolean): number {
  return sum(windows, (window): number => window.workMs(counts)) / sum(windows, ({ elapsedMs }): number => elapsedMs)
}
