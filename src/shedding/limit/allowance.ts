import { PRIORITIES } from '../../policy/priority.ts'
import { clamp, sum } from '../average.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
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
  /** Set while it is withdrawn: the measurements of the turn in which it was given. */
  #before: Windows | undefined
  /** Log odds that its routes have workers of their own, by the work that is done. */
  #outside = 0
  /** Log odds that they are behind the queue, by their latency as a whole. */
  #behind = 0
  #restsUntilMs = 0

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  covers({ rank, evidence }: RouteStats): boolean {
    const withdrawn = this.#before !== undefined
    return !withdrawn && rank >= this.#heldRank && !evidence.isBehind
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
    if (this.#heldRank === Infinity || !window.throttled) [this.#windows, this.#before] = [[], undefined]
    else if (this.#windows.push(window) > ALLOWANCE.windows) this.#turn(this.#windows.splice(0).slice(1), nowMs)
  }

  /** The first window of a turn is left out, since calls from before are still being answered in it. */
  #turn(windows: Windows, nowMs: number): void {
    const before = this.#before
    const all = workersOf(windows)
    this.#before = undefined
    if (!before) {
      if (workersOf(windows, (route): boolean => this.covers(route)) > ALLOWANCE.freeShare * all) this.#before = windows
      return
    }
    // By class, since a low one may only have taken the place of a higher one.
    const added = sum(PRIORITIES.keys(), (rank): number => {
      const counts = (route: RouteStats): boolean => route.rank === rank && this.covers(route)
      return Math.max(0, workersOf(before, counts) - workersOf(windows, counts))
    })
    const withIt = workersOf(before)
    // Any further gain has another cause.
    const gained = Math.min(added, withIt - all)
    // Each measurement has an error of about a tenth, and so have the baselines of the added calls.
    const variance = ((all ** 2 + withIt ** 2) / windows.length + added ** 2) / 10 ** 2
    this.#outside += (added * (gained - added / 2)) / variance
    if (this.#outside >= GROUPING.releaseEvidence) this.#release(before)
    else if (this.#outside <= -GROUPING.behindEvidence) this.#restsUntilMs = nowMs + LIMIT.memoryMs
    else return
    this.#outside = 0
  }

  /** Nothing has been learned of a path that did not use it. */
  #release(windows: Windows): void {
    const used = (route: RouteStats): boolean =>
      this.covers(route) && windows.some((window): boolean => window.countsOf(route) !== undefined)
    for (const path of byPath(this.#routes).filter((classes): boolean => classes.some(used)))
      for (const { evidence } of path) evidence.outside = GROUPING.releaseEvidence
  }
}

function workersOf(windows: Windows, counts?: (route: RouteStats) => boolean): number {
  return sum(windows, (window): number => window.workMs(counts)) / sum(windows, ({ elapsedMs }): number => elapsedMs)
}
