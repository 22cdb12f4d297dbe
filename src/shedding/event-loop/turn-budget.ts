import { clamp } from '../average.ts'
import { EVENT_LOOP } from '../tuning.ts'

/** How many requests a turn of the event loop may admit. A turn's length follows that number, so it is easy to hold. */
export class TurnBudget {
  /** Infinity until turns have stayed too long. */
  requests = Infinity
  readonly #longMs: number
  #previousMs = 0
  /** When a turn was last short, and when the budget was last needed. */
  #promptMs = 0
  #neededMs = 0
  /** The most arrivals in one turn since the last short one. */
  #mostArrived = 0

  /** Turns longer than `longMs` start it. */
  constructor(longMs: number) {
    this.#longMs = longMs
  }

  endTurn(turnMs: number, arrived: number, nowMs: number): void {
    const previousMs = this.#previousMs
    const ratio = (EVENT_LOOP.aim * this.#longMs) / turnMs
    const shorterMs = Math.min(turnMs, previousMs)
    this.#previousMs = turnMs
    this.#mostArrived = turnMs > this.#longMs ? Math.max(this.#mostArrived, arrived) : 0
    if (shorterMs <= this.#longMs) this.#promptMs = nowMs
    if (this.requests === Infinity) {
      // Turns that are shortening fast are the backlog of a pause.
      if (nowMs - this.#promptMs < EVENT_LOOP.windowMs || turnMs < 0.75 * previousMs) return
      if (this.#mostArrived <= EVENT_LOOP.crowd && shorterMs <= EVENT_LOOP.criticalTurnMs) return
      this.requests = Math.max(EVENT_LOOP.minWaiting, arrived * ratio)
      this.#neededMs = nowMs
    } else if (arrived > this.requests) {
      this.requests = Math.max(EVENT_LOOP.minWaiting, this.requests * clamp(ratio, 0.5, 2) ** EVENT_LOOP.damping)
      this.#neededMs = nowMs
    } else if (nowMs - this.#neededMs > EVENT_LOOP.memoryMs) this.requests = Infinity
  }
}
