import type { Cohort } from '../fleet/messages.ts'
import { LIMIT } from '../tuning.ts'

/** Says that a route may be a cause of the queue at its bottleneck, and follows its calls from then on. */
export class Blame {
  /** Those that have given up their slots count too, since the service still has them. */
  #calls: number
  #mostCalls: number

  constructor(inFlight: number) {
    this.#calls = this.#mostCalls = inFlight
  }

  /** Whether the service has about as many of its calls as at any time since. */
  get undiminished(): boolean {
    return LIMIT.agreement * this.#calls > this.#mostCalls
  }

  count({ sent, ended }: Cohort): void {
    this.#calls += sent - ended
    this.#mostCalls = Math.max(this.#mostCalls, this.#calls)
  }
}
