import { clamp } from '../average.ts'
import { callsToMeasure, type Pressure, readingOf } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { type Counts, ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import { ALLOWANCE, GROUPING, PROBE } from '../tuning.ts'

type Picks = (route: RouteStats) => boolean

const isBehind: Picks = ({ evidence }): boolean => evidence.isBehind
const isTimed: Picks = (route): boolean => route.baseline.trusted || isBehind(route)

/** A span in which an allowance is given or withdrawn, and the workers that the routes used in it. */
export class Turn {
  readonly given: boolean
  readonly window: ThroughputWindow
  /** Of the routes that queue. */
  latencyMs = 0
  readonly #routes: ReadonlySet<RouteStats>
  #fromMs: number
  /** The answers that it takes to know the work of the routes that queue within a tenth. */
  #calls = Infinity

  constructor(routes: ReadonlySet<RouteStats>, given: boolean, fromMs: number) {
    this.given = given
    this.window = new ThroughputWindow(routes)
    this.#routes = routes
    this.#fromMs = fromMs
  }

  /** Its length, in measurements of the routes that queue. Slow calls of other routes do not make it longer. */
  get measurements(): number {
    const leastMs = Math.max(GROUPING.lastingMs, PROBE.slowCallLatencies * this.latencyMs)
    return this.window.elapsedMs < leastMs ? 0 : this.#sum(isBehind, ({ answered }): number => answered) / this.#calls
  }

  get workersBehind(): number {
    return this.window.workMs(isBehind) / this.window.elapsedMs
  }

  /** Of the workers that it shows. Calls vary in length, and those at its two ends count wholly or not at all. */
  get variance(): number {
    const { elapsedMs } = this.window
    const varianceOf = (workers: number, picks: Picks): number => {
      const squaredMs = this.#sum(
        picks,
        ({ answered }, { baseline }): number => answered * (baseline.variance + baseline.meanMs ** 3 / elapsedMs / 3),
      )
      return workers ** 2 * (squaredMs / this.window.workMs(picks) ** 2 + ALLOWANCE.wobble ** 2)
    }
    return varianceOf(this.workersBehind, isBehind) + varianceOf(this.workersIfShared(), isTimed)
  }

  /**
   * The fewest workers that routes which are not known to queue would have held if they did. Slow calls give few
   * answers and new ones have no baseline, so it goes by their time in flight, less their part of the wait.
   */
  workersIfShared(picks: Picks = (): boolean => true): number {
    const workMs = this.window.workMs(isTimed)
    const waitMs = Math.max(0, this.#sum(isTimed, ({ slotMs }): number => slotMs) - workMs)
    const delayMs = waitMs / this.#sum(isTimed, ({ answered }): number => answered)
    // A queue adds the same wait to each call, and shared cores stretch each by the same factor.
    const heldMs = this.#sum(
      (route): boolean => !isBehind(route) && picks(route),
      ({ slotMs, answered }): number => clamp(slotMs - answered * delayMs, 0, (slotMs * workMs) / (workMs + waitMs)),
    )
    return heldMs / this.window.elapsedMs
  }

  /** A probe is left out, and so are the answers to its calls. */
  add(probing: boolean, pressure: Pressure, { elapsedMs, nowMs }: Tick): void {
    const reading = readingOf([...this.#routes].filter(isBehind))
    this.#calls = callsToMeasure(reading)
    this.latencyMs = reading.inflation * reading.unloadedMs
    if (probing) this.#fromMs = nowMs + this.latencyMs
    if (nowMs > this.#fromMs) this.window.add(reading, pressure, elapsedMs)
  }

  #sum(picks: Picks, measure: (counts: Counts, route: RouteStats) => number): number {
    return this.window.sum((counts, route): number => (picks(route) ? measure(counts, route) : 0))
  }
}
