import { sum } from '../average.ts'
import type { Cohort } from '../fleet/messages.ts'
import { BASELINE, CALLS, PROBE } from '../tuning.ts'

export type Answers = Pick<Cohort, 'answered' | 'answeredMs' | 'squaredMs'>

export const NO_ANSWERS: Answers = { answered: 0, answeredMs: 0, squaredMs: 0 }

/** The variance of their latency, divided by the squared mean. */
export function spreadOf({ answered, answeredMs, squaredMs }: Answers): number {
  return (answered * squaredMs) / answeredMs ** 2 - 1
}

/** Whether clients gave up on so many of these calls that a service left alone would be of little use. */
export function hasCollapsed(samples: readonly Sample[]): boolean {
  const dropped = sum(samples, (each): number => each.dropped)
  return dropped > PROBE.collapsedShare * (dropped + sum(samples, ({ answered }): number => answered))
}

/** One route's calls that were sent over one span, followed until they end. */
export class Sample {
  readonly fromMs: number
  /** Infinity while calls are still being added. */
  untilMs = Infinity
  sent = 0
  ended = 0
  answered = 0
  rejected = 0
  dropped = 0
  answeredMs = 0
  squaredMs = 0
  droppedMs = 0
  /** The sum, over the calls that are still running, of how long after `fromMs` they were sent. */
  #runningOffsetMs = 0

  constructor(fromMs: number) {
    this.fromMs = fromMs
  }

  get running(): number {
    return Math.max(0, this.sent - this.ended)
  }

  /** Whether the calls that are still running are so few and so old that they would change little. */
  isSettled(nowMs: number): boolean {
    if (this.running === 0) return true
    return (
      this.ended >= BASELINE.endedShare * this.sent &&
      nowMs - this.untilMs > Math.max(CALLS.longMs, (BASELINE.tailLatencies * this.answeredMs) / this.answered)
    )
  }

  /** Its answers, and the calls that are still running as if they ended now. Behind a cache those are the misses. */
  timed(heardMs: number, nowMs: number): Answers {
    const runningMs = this.spentMs(heardMs, nowMs) - this.answeredMs - this.droppedMs
    return {
      answered: this.answered + this.running,
      answeredMs: this.answeredMs + runningMs,
      squaredMs: this.squaredMs + (runningMs ** 2 / this.running || 0),
    }
  }

  /** Ignores a cohort from outside the span. */
  add(cohort: Cohort): void {
    if (cohort.stampMs < this.fromMs || cohort.stampMs >= this.untilMs) return
    this.sent += cohort.sent
    this.ended += cohort.ended
    this.answered += cohort.answered
    this.rejected += cohort.rejected
    this.dropped += cohort.dropped
    this.answeredMs += cohort.answeredMs
    this.squaredMs += cohort.squaredMs
    this.droppedMs += cohort.droppedMs
    this.#runningOffsetMs += (cohort.sent - cohort.ended) * (cohort.stampMs - this.fromMs)
  }

  /**
   * The time spent on all its calls so far. Divided by the answers it estimates their mean latency, without letting
   * the first to finish speak for the rest.
   */
  spentMs(heardMs: number, nowMs: number): number {
    if (this.running === 0) return this.answeredMs + this.droppedMs
    // A call may have been sent a whole exchange after its stamp, and have ended since the last report.
    const sinceMs = heardMs - (nowMs - heardMs) - this.fromMs
    return this.answeredMs + this.droppedMs + Math.max(0, this.running * sinceMs - this.#runningOffsetMs)
  }
}
