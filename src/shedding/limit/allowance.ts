import { type Pressure, readingOf } from '../measure/reading.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import type { Tick } from '../measure/tick.ts'
import { ALLOWANCE, GROUPING, LIMIT, STANDARD_ERRORS } from '../tuning.ts'
import { Turn } from './turn.ts'

/**
 * Lets some calls of the routes that are being shed go ahead, while nothing shows those routes to be behind the queue.
 * A short delay never shows in slow or rare calls. But calls that share workers take them from the rest, so the
 * allowance is given and withdrawn in turn. If the routes that queue get as much done either way, its routes leave.
 */
export class Allowance {
  readonly #routes: ReadonlySet<RouteStats>
  /** The highest class that is being held back. Infinity while there is no allowance. */
  #heldRank = Infinity
  #turn: Turn | undefined
  #last: Turn | undefined
  /** Log odds that its routes have workers of their own. */
  #outside = 0
  #restsUntilMs = 0

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  /** Whether its turns are still to show if this route shares the workers. */
  isFor({ rank, evidence }: RouteStats): boolean {
    return rank >= this.#heldRank && !evidence.isBehind
  }

  covers(route: RouteStats): boolean {
    return this.#turn?.given !== false && this.isFor(route)
  }

  /** Call it at each tick at which a limit is known. */
  update(probing: boolean, pressure: Pressure, tick: Tick): void {
    const { nowMs } = tick
    if (pressure.waiting.length > 0) this.#offer(Math.min(...pressure.waiting), nowMs)
    if (this.#heldRank === Infinity) {
      this.#startOver()
      return
    }
    this.#turn ??= new Turn(this.#routes, true, nowMs)
    const turn = this.#turn
    turn.add(probing, pressure, tick)
    if (turn.measurements < ALLOWANCE.measurements) return
    // Work shows capacity only while demand presses on the limit.
    if (!turn.window.throttled) this.#startOver()
    else if (!turn.given || this.#shareIn(turn) * turn.measurements >= ALLOWANCE.cost) this.#end(turn, nowMs)
  }

  /** The next turns may be about other routes, or come under another limit. */
  #startOver(): void {
    this.#turn = this.#last = undefined
    this.#outside = 0
  }

  #offer(waitingRank: number, nowMs: number): void {
    // Unless routes that do queue want more slots, nothing would be seen to take from them.
    const contested = [...this.#routes].some(
      ({ rank, evidence, reportedMs }): boolean =>
        evidence.isBehind && rank >= waitingRank && reportedMs > nowMs - LIMIT.idleMs,
    )
    this.#heldRank = contested && nowMs >= this.#restsUntilMs ? waitingRank : Infinity
  }

  /** The workers that its routes used, for each that the routes which queue did. */
  #shareIn(turn: Turn): number {
    return turn.workersIfShared((route): boolean => this.isFor(route)) / turn.workersBehind
  }

  #end(turn: Turn, nowMs: number): void {
    const last = this.#last
    // The routes that now count as queueing may have had no answer in the last turn.
    if (last?.workersBehind) this.#outside += turn.given ? evidenceOf(turn, last) : evidenceOf(last, turn)
    const useless = !turn.given && this.#shareIn(turn) > ALLOWANCE.uselessShare
    if (this.#outside >= GROUPING.releaseEvidence) this.#release(turn.given ? turn : (last as Turn))
    else if (useless || this.#outside <= -GROUPING.releaseEvidence) this.#restsUntilMs = nowMs + LIMIT.memoryMs
    // The calls of this turn are left to end first.
    const { unloadedMs } = readingOf([...this.#routes].filter((route): boolean => this.isFor(route)))
    this.#turn = new Turn(this.#routes, !turn.given, nowMs + turn.latencyMs + unloadedMs)
    this.#last = turn
  }

  /** Nothing has been learned of a path that did not use it. */
  #release({ window }: Turn): void {
    const used = (route: RouteStats): boolean => this.isFor(route) && window.countsOf(route) !== undefined
    for (const path of byPath(this.#routes).filter((classes): boolean => classes.some(used)))
      for (const { evidence } of path) evidence.outside = GROUPING.releaseEvidence
    this.#outside = 0
  }
}

/** Log odds that the added calls took no workers from the routes that queue, against their taking one for one. */
function evidenceOf(given: Turn, withdrawn: Turn): number {
  const added = Math.max(0, given.workersIfShared() - withdrawn.workersIfShared())
  const lost = withdrawn.workersBehind - given.workersBehind
  const variance = given.variance + withdrawn.variance
  // A gain has another cause, and after a large one the turns cannot be compared.
  return -lost > STANDARD_ERRORS * Math.sqrt(variance) ? 0 : (added * (added / 2 - Math.max(0, lost))) / variance
}
