import type { Clock } from '../../clock.ts'
import { PRIORITIES, RANK } from '../../policy/priority.ts'
import { clamp } from '../average.ts'
import { LEVELS, Usage } from '../queue/usage.ts'
import { shed } from '../shed.ts'
import { EVENT_LOOP } from '../tuning.ts'
import type { Shed, Work } from '../work.ts'
import { TurnBudget } from './turn-budget.ts'

/** Sheds when the gateway's own event loop is the queue: the lowest class first, and in it the heaviest caller. */
export class EventLoopShedder {
  /** The longest of the last few turns that were busy with requests. */
  turnMs = 0
  readonly #clock: Clock
  readonly #usage = new Usage()
  readonly #budget = new TurnBudget(EVENT_LOOP.longTurnMs)
  readonly #criticalBudget = new TurnBudget(EVENT_LOOP.criticalTurnMs)
  /** This turn's arrivals by standing: class, then the caller's level of usage. */
  readonly #arrivals = new Float64Array(PRIORITIES.length * LEVELS)
  #arrived = 0
  #admitted = 0
  /** Offered ÷ admitted load. */
  #depth = 1
  /** Standings below this are admitted, and the fraction says how much of the next. */
  #cutoff = Infinity
  #owed = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  screen(work: Work): Shed | undefined {
    this.#arrived++
    // One long turn starts the count, so that the arrivals are known by the time that the delay is confirmed.
    if (this.turnMs <= EVENT_LOOP.longTurnMs && this.#budget.requests === Infinity) return undefined
    const nowMs = this.#clock.nowMs()
    const rank = RANK[work.priority]
    // A request that is free of quota still takes the gateway's time.
    const cost = work.endpoint.cost || 1
    const standing = rank * LEVELS + this.#usage.level(work.caller.id, cost, nowMs)
    this.#arrivals[standing] = (this.#arrivals[standing] ?? 0) + 1
    const spent =
      rank > 0 && this.#admitted > EVENT_LOOP.overshoot ** (PRIORITIES.length - rank) * this.#budget.requests
    this.#owed += spent ? 1 : clamp(standing + 1 - this.#cutoff, 0, 1)
    if (this.#owed >= 1) {
      this.#owed--
      return shed('gateway', rank, this.#depth)
    }
    this.#admitted++
    this.#usage.charge(work.caller.id, cost, nowMs)
    return undefined
  }

  /** Takes the time since the last call, which a timer makes as soon as it can. */
  endTurn(elapsedMs: number): void {
    const nowMs = this.#clock.nowMs()
    const arrived = this.#arrived
    const turnMs = arrived >= EVENT_LOOP.minWaiting ? elapsedMs : 0
    this.turnMs = Math.max(turnMs, (1 - EVENT_LOOP.damping) * this.turnMs)
    this.#budget.endTurn(turnMs, arrived, nowMs)
    this.#criticalBudget.endTurn(turnMs, arrived, nowMs)
    const critical = Math.max(this.#criticalBudget.requests, EVENT_LOOP.minCriticalAdmitted * arrived)
    this.#cutoff = Math.max(this.#standingAt(this.#budget.requests), Math.min(LEVELS, this.#standingAt(critical)))
    this.#depth = arrived / this.#budget.requests
    this.#arrived = this.#admitted = 0
    this.#arrivals.fill(0)
  }

  /** Where the last turn's arrivals would have used up a budget. */
  #standingAt(requests: number): number {
    let left = requests
    for (let standing = 0; standing < this.#arrivals.length; standing++) {
      const count = this.#arrivals[standing] ?? 0
      if (count > left) return standing + left / count
      left -= count
    }
    return Infinity
  }
}
