import { type Reading, windowMs } from './plan.ts'

/** Not every answer is prompt even with no queue, so this about doubles the limit with each latency. */
const PROMPT_GAIN = 3
/** With fewer recent answers than this, the upstream is still down. */
const LEAST_ANSWERED = 0.1

/**
 * The way back from a stall. At the few slots that a stall leaves, throughput takes tens of latencies to measure and a
 * trial longer still. Prompt answers need neither: they show that there is room, and stop as soon as a queue forms.
 */
export class Recovery {
  readonly #formerLimit: number
  /** How long the upstream has been answering without earning a higher limit. */
  #levelMs = 0
  #updatedMs: number

  constructor(formerLimit: number, nowMs: number) {
    this.#formerLimit = formerLimit
    this.#updatedMs = nowMs
  }

  /** The limit that prompt answers have earned, or undefined once there is no more to regain. */
  next(limit: number, reading: Reading, nowMs: number): number | undefined {
    const earned = Math.min(this.#formerLimit, PROMPT_GAIN * reading.promptUseful + 1)
    if (earned > limit) this.#levelMs = 0
    else if (reading.recentAnswered > LEAST_ANSWERED) this.#levelMs += nowMs - this.#updatedMs
    this.#updatedMs = nowMs
    return limit < this.#formerLimit && this.#levelMs < windowMs(reading) ? Math.max(limit, earned) : undefined
  }
}
