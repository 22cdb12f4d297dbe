import { smoothing, sum } from '../average.ts'
import { mayBeCached } from '../measure/baseline.ts'
import { usualPerMsOf } from '../measure/pace.ts'
import { type Pressure, type Reading, shortestSpanMs } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { Tick } from '../measure/tick.ts'
import { LIMIT, PACING } from '../tuning.ts'
import { isPause } from './pause.ts'
import { Step } from './step.ts'

/** How the service was at the end of a search that found no queue. */
export type Verdict = 'prompt' | 'slower'

/** The limit of routes with no known bottleneck. It lets calls in flight grow as fast as answers bear them out. */
export class Pacer {
  limit: number
  /** Room for calls that have no answers to show yet. */
  #advance: number
  #step: Step | undefined
  /** From the end of a search until no request waits. */
  #verdict: Verdict | undefined

  constructor(limit: number = PACING.firstLimit, verdict?: Verdict) {
    this.#verdict = verdict
    this.limit = this.#advance = limit
  }

  /** The service was just in doubt, so every class must be seen on time. */
  get wary(): boolean {
    return this.#verdict !== undefined
  }

  /** Returns whether calls seem to be queueing. */
  update(routes: ReadonlySet<RouteStats>, reading: Reading, pressure: Pressure, tick: Tick): boolean {
    const wasPaused = [...routes].some(({ pace }): boolean => pace.paused)
    // If it was prompt under a lower limit just now, the requests that waited have more likely built a queue.
    const paused =
      this.#verdict !== 'prompt' && !reading.onTime && !reading.rising && isPause([...routes], tick.gateways)
    for (const { pace } of routes) pace.paused = paused
    if (reading.rising) forgetPeakIfShrunk(routes, reading)
    // Behind a cache most calls in flight are misses, which can all be late with no queue.
    const coping = reading.onTime || (mayBeCached(reading) && !reading.rising && !paused && !pressure.throttled)
    const peak = trackPeak(routes, coping, tick.elapsedMs)
    // Routes that have only turned slow need all the room that there is.
    const provenLimit = PACING.gain * peak - (reading.rising ? unusedRoom(routes) : 0) + PACING.spareSlots
    if (reading.onTime && reading.unloadedMs > 0 && !pressure.throttled)
      this.#advance = Math.min(this.#advance, 2 * reading.inFlight)
    if (paused) this.#advance = Math.max(this.#advance, this.#withUsualTraffic(routes, reading, tick))
    if (reading.onTime && !pressure.throttled && pressure.waiting.length === 0) this.#verdict = undefined
    // A little under what is in flight, since only a limit that holds requests back can show a queue.
    if (reading.rising || (wasPaused && !paused))
      this.#advance = Math.min(this.#advance, reading.inFlight / LIMIT.inflated)
    this.limit = Math.max(this.#advance, provenLimit)

    if (!pressure.throttled || paused) this.#step = undefined
    else this.#step ??= new Step(this.limit, tick.nowMs)
    // Holding requests back serves the classes above them.
    const heldRank = this.wary ? Infinity : pressure.heldRank
    const end = this.#step?.judge(this.limit, routes, reading, heldRank, tick)
    if (typeof end === 'number') {
      this.limit = this.#advance = end
      this.#step = undefined
    }
    return end === 'queue'
  }

  /** Routes that join bring their calls with them. */
  makeRoom(slots: number): void {
    this.limit = this.#advance = this.limit + slots
  }

  /** Takes back what the limit has grown by past `slots`, and returns it. */
  holdAt(slots: number): number {
    this.limit = this.#advance = Math.min(this.limit, slots)
    return this.limit
  }

  /** What usually arrives goes on through a pause, as it would with no gateway. Room to spare would let a queue grow. */
  #withUsualTraffic(routes: ReadonlySet<RouteStats>, { inFlight }: Reading, { elapsedMs, gateways }: Tick): number {
    const usualPerMs = usualPerMsOf(routes)
    const needed = LIMIT.minGain * inFlight + usualPerMs * shortestSpanMs(gateways) + PACING.spareSlots
    return Math.min(this.limit + 2 * usualPerMs * elapsedMs, needed)
  }
}

/** Returns the most workers seen lately. Each route keeps its part of them, and takes that with it if it moves. */
function trackPeak(routes: ReadonlySet<RouteStats>, coping: boolean, elapsedMs: number): number {
  const peakOf = ({ peakWorkers }: RouteStats): number => peakWorkers
  const kept = 1 - smoothing(elapsedMs, PACING.memoryMs)
  const higher = coping && sum(routes, provenWorkers) > kept * sum(routes, peakOf)
  for (const route of routes) route.peakWorkers = higher ? provenWorkers(route) : kept * route.peakWorkers
  return sum(routes, peakOf)
}

/** What bystanders add to the limit and do not use. It may be room in another dependency than the late routes wait for. */
function unusedRoom(routes: ReadonlySet<RouteStats>): number {
  const unused = ({ bystander, peakWorkers, inFlight }: RouteStats): number =>
    bystander ? PACING.gain * peakWorkers - inFlight : 0
  return Math.max(0, sum(routes, unused))
}

/** A service that queues at half of its usual throughput no longer has the room that it showed at its peak. */
function forgetPeakIfShrunk(routes: ReadonlySet<RouteStats>, { answersPerMs }: Reading): void {
  if (2 * answersPerMs > usualPerMsOf(routes)) return
  for (const route of routes)
    route.peakWorkers = Math.min(route.peakWorkers, LIMIT.inflated * provenWorkers(route, route.pace.usualPerMs))
}

function provenWorkers({ answers, baseline }: RouteStats, answersPerMs = answers.perMs): number {
  return answersPerMs * Math.max(PACING.minLatencyMs, baseline.meanMs)
}
