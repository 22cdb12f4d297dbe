import { sum } from '../average.ts'
import { PACING } from '../tuning.ts'
import type { Sample } from './sample.ts'
import { Trend } from './trend.ts'

/** One route's usual rate of answers, and what has become of its calls since its bottleneck turned late. */
export class Pace {
  usualPerMs = 0
  lateMs = 0
  /** The part of that time up to its last answer. */
  answeringMs = 0
  sent = 0
  answered = 0
  dropped = 0
  /** Of its late answers. */
  trend = new Trend()
  /** Whether its bottleneck's latency has been seen to rise. A limit then stops the rise, and the queue remains. */
  rose = false
  /** Whether the lateness is being taken for a pause. A great slowdown begins as one. */
  paused = false
  /** Whether it has been `surging` since its bottleneck last held nothing back. */
  surged = false

  /** Whether it has been sent far more calls than usual since they turned late. */
  get surging(): boolean {
    return this.sent > PACING.spareSlots + 2 * this.usualPerMs * this.lateMs
  }

  countLate({ sent, answered, dropped }: Sample, rising: boolean, elapsedMs: number): void {
    this.lateMs += elapsedMs
    if (answered > 0) this.answeringMs = this.lateMs
    this.sent += sent
    this.answered += answered
    this.dropped += dropped
    this.rose = rising
  }

  /** `share` is the weight of this tick in what is usual. */
  countOnTime(answersPerMs: number, share: number): void {
    this.usualPerMs += share * (answersPerMs - this.usualPerMs)
    this.lateMs = this.answeringMs = this.sent = this.answered = this.dropped = 0
    this.paused = false
    this.forgetRise()
  }

  /** `held` says that its bottleneck holds requests back. */
  trackSurge(held: boolean): void {
    this.surged = this.surging || (this.surged && held)
  }

  forgetRise(): void {
    this.rose = false
    if (this.trend.cohorts > 0) this.trend = new Trend()
  }
}

export function usualPerMsOf(routes: Iterable<{ readonly pace: Pace }>): number {
  return sum(routes, ({ pace }): number => pace.usualPerMs)
}

/** The answers since calls turned late, as a multiple of the usual. One window has too few to tell. */
export function lateThroughputRatioOf(routes: Iterable<{ readonly pace: Pace }>): number | undefined {
  const due = sum(routes, ({ pace }): number => pace.usualPerMs * pace.lateMs)
  return due > 0 ? sum(routes, ({ pace }): number => pace.answered) / due : undefined
}
