import { sum } from '../average.ts'
import type { Cohort } from '../fleet/messages.ts'
import { BASELINE, STANDARD_ERRORS } from '../tuning.ts'

/** Regresses the logarithm of one route's latency on when its calls were sent. */
export class Trend {
  cohorts = 0
  /** Sums of products of the deviations from the means. */
  timeByTime = 0
  timeByLatency = 0
  latencyByLatency = 0
  #calls = 0
  #meanTime = 0
  #meanLatency = 0

  /** Takes a cohort that has answers. */
  add({ stampMs, answered, answeredMs }: Cohort): void {
    const time = stampMs - this.#meanTime
    const latency = Math.log(answeredMs / answered) - this.#meanLatency
    const share = answered / (this.#calls + answered)
    const weight = share * this.#calls
    this.cohorts++
    this.#calls += answered
    this.#meanTime += share * time
    this.#meanLatency += share * latency
    this.timeByTime += weight * time ** 2
    this.timeByLatency += weight * time * latency
    this.latencyByLatency += weight * latency ** 2
  }
}

/**
 * Whether later calls have taken longer, beyond chance. Of the latest calls only the quick ones have been answered,
 * so a latency that stays the same seems to fall.
 */
export function isRising(trends: readonly Trend[]): boolean {
  const freedom = sum(trends, ({ cohorts }): number => Math.max(0, cohorts - 1)) - 1
  // Fewer answers can line up by chance.
  if (freedom < BASELINE.batchCalls / 2) return false
  const total = (field: Exclude<keyof Trend, 'add'>): number => sum(trends, (trend): number => trend[field])
  const correlation = total('timeByLatency') / Math.sqrt(total('timeByTime') * total('latencyByLatency'))
  return correlation * Math.sqrt(freedom / Math.max(0, 1 - correlation ** 2)) > STANDARD_ERRORS
}
