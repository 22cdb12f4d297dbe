import type { Reading } from './plan.ts'

export type Verdict =
  /** The cut helped: the upstream was overloaded. */
  | 'helped'
  /** The cut changed nothing: the trouble is not load. */
  | 'no-effect'
  /** Hardly anything was answered even during the cut. */
  | 'stalled'
  | 'unclear'

/** A smaller fall in log latency is no effect. A cut from above the knee to below it gives 0.4 or more. */
const EFFECT_LOG = 0.18
const EXPECTED_LOG = 0.5

export function judgeLatency(reading: Reading): Verdict {
  const { trialWeight, trialFall, trialVariance, trialAnswered, trialLost } = reading
  if (trialLost > trialAnswered) return 'stalled'
  if (trialWeight < 1) return 'unclear'
  const fall = trialFall / trialWeight
  const error = Math.sqrt(trialVariance) / trialWeight
  if (fall > Math.max(EFFECT_LOG, 2 * error)) return 'helped'
  // Slower during the cut means that the upstream changed under the trial.
  const rose = fall < -Math.max(2 * EFFECT_LOG, 3 * error)
  return !rose && fall + 2 * error < EXPECTED_LOG ? 'no-effect' : 'unclear'
}

export function judgeRejections({ trialRejected, trialExpectedRejected }: Reading): Verdict {
  if (trialExpectedRejected < 3) return 'unclear'
  return trialRejected < trialExpectedRejected / 3 ? 'helped' : 'no-effect'
}

/** Whether this step has seen clearly more 503s than is usual for its endpoints. */
export function isRejecting({ stepRejected, stepUsualRejected, stepAnswered }: Reading, atLeast: number): boolean {
  const excess = stepRejected - stepUsualRejected - 3 * Math.sqrt(stepUsualRejected)
  return stepAnswered > 0 && excess >= Math.max(atLeast, 0.005 * stepAnswered)
}
