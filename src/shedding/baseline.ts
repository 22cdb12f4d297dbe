import type { Batch, Latencies } from './batch.ts'

/** What is known of the upstream's queue while a batch was sent. */
export type Evidence =
  /** There may have been one. The batch can only lower the baseline. */
  | 'suspect'
  /** There was no sign of one. The batch refines the baseline, but cannot move it far upward. */
  | 'calm'
  /** A trial showed that there was none. */
  | 'unqueued'
  /** A trial showed that the upstream has become slower. */
  | 'slower'
  /** A trial showed that the baselines are wrong. */
  | 'changed'

/** The spread assumed until there are samples to say otherwise, and how many samples that guess is worth. */
const PRIOR_VARIANCE_LOG = 0.5
const PRIOR_COUNT = 2
const MEMORY_COUNT = 600
const MATURE_COUNT = 100
/** A calm batch moves a mature baseline by at most this part of their difference, too slowly to follow a queue. */
const CALM_WEIGHT = 0.03
const SIGNIFICANT_ERRORS = 3.5
const SIGNIFICANT_LOG = 0.15

/** How one kind of request behaves when nothing is queued before it. */
export class Baseline implements Latencies {
  count = 0
  meanMs = 0
  meanLog = 0
  varianceLog = PRIOR_VARIANCE_LOG
  /** The share of calls that get a 503 whatever the load. */
  rejectedShare = 0
  /** How many were in flight when it was measured. */
  #load = 0

  learn(batch: Batch, evidence: Evidence, nowMs: number): void {
    // Only a trial may find that 503s are usual. Calm batches then keep their share up to date.
    if (evidence === 'calm' && this.rejectedShare > 0)
      this.rejectedShare += CALM_WEIGHT * (batch.rejectedShare - this.rejectedShare)
    const seen = batch.latencies(nowMs)
    const shift = seen.meanLog - this.meanLog
    const error = Math.sqrt(pooledVariance(this, seen) * (1 / this.count + 1 / seen.count))
    const significant = Math.abs(shift) > Math.max(SIGNIFICANT_ERRORS * error, SIGNIFICANT_LOG)
    // Slower with no more in flight than before is not a queue.
    const unqueued = evidence === 'unqueued' || (evidence === 'calm' && batch.meanLoad <= this.#load)
    const weight = seen.count / (Math.min(this.count, MEMORY_COUNT) + seen.count)

    const outdated = evidence === 'slower' ? seen.meanMs > this.meanMs : evidence === 'changed'
    if (this.count === 0 || outdated) this.#blend(seen, batch, 1)
    else if (significant) this.#blend(seen, batch, shift < 0 || unqueued ? 1 : 0)
    else if (evidence === 'calm')
      this.#blend(seen, batch, this.count < MATURE_COUNT ? weight : Math.min(weight, CALM_WEIGHT))
    else if (evidence !== 'suspect') this.#blend(seen, batch, weight)
  }

  #blend(seen: Latencies, batch: Batch, weight: number): void {
    if (weight === 0) return
    if (weight === 1) this.count = 0
    this.varianceLog = pooledVariance(this, seen)
    this.count = Math.min(this.count + seen.count, MEMORY_COUNT)
    this.meanMs += weight * (seen.meanMs - this.meanMs)
    this.meanLog += weight * (seen.meanLog - this.meanLog)
    this.#load += weight * (batch.meanLoad - this.#load)
  }
}

/** The spread within two groups of samples, pulled towards the prior while they are small. */
export function pooledVariance(a: Latencies, b: Latencies): number {
  const freeA = Math.max(0, a.count - 1)
  const freeB = Math.max(0, b.count - 1)
  const prior = Math.max(0, PRIOR_COUNT - Math.floor((freeA + freeB) / 16))
  return (freeA * a.varianceLog + freeB * b.varianceLog + prior * PRIOR_VARIANCE_LOG) / (freeA + freeB + prior)
}
