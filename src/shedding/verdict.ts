import type { Reading } from './plan.ts'

export type Verdict =
  /** The cut helped: the upstream was overloaded. */
  | 'helped'
  /** The cut changed nothing: the trouble is not load. */
  | 'no-effect'
  | 'unclear'

export function judgeLatency({ trialWeight, trialFall, trialVariance }: Reading, belowKnee: boolean): Verdict {
  if (trialWeight === 0) return 'unclear'
  // What a full upstream would give: halving the load halves latency, and a cut to the knee takes a third off.
  const expected = Math.log(belowKnee ? 1.5 : 2)
  const fall = trialFall / trialWeight
  const error = Math.sqrt(trialVariance) / trialWeight
  if (fall > Math.max(0.45 * expected, 2.5 * error)) return 'helped'
  // Slower during the cut means that the upstream changed under the trial.
  if (fall < -Math.max(expected / 2, 3 * error)) return 'unclear'
  return fall + 2 * error < expected ? 'no-effect' : 'unclear'
}

/** Whether latency fell by nearly as much as halving the load can give, so that the knee may be lower still. */
export function fellInFull({ trialFall, trialWeight }: Reading): boolean {
  return trialFall / trialWeight > 0.75 * Math.LN2
}

/** Whether the calls during a cut clearly differ from their baselines. */
export function baselinesChanged({ shiftFall, shiftVariance, shiftWeight }: Reading): boolean {
  return Math.abs(shiftFall) > Math.max(0.15 * shiftWeight, 2.5 * Math.sqrt(shiftVariance))
}

export function judgeRejections({ trialRejected, trialExpectedRejected }: Reading): Verdict {
  if (trialExpectedRejected < 6) return 'unclear'
  return trialRejected < trialExpectedRejected / 4 ? 'helped' : 'no-effect'
}

/** Whether this step has seen clearly more 503s than is usual for its endpoints. */
export function isRejecting({ stepRejected, stepUsualRejected, stepAnswered }: Reading, atLeast: number): boolean {
  const excess = stepRejected - stepUsualRejected - 3 * Math.sqrt(stepUsualRejected)
  return stepAnswered > 0 && excess >= Math.max(atLeast, 0.005 * stepAnswered)
}

/** Calls that were sent before a stall's cut are still being given up on for about this long. */
export const STALL_REST_MS = 2000

/** Whether nearly every call is being given up on before it is answered. */
export function isStalled({ recentLost, recentAnswered }: Reading): boolean {
  return recentLost > 3 && recentLost > 3 * recentAnswered
}
