import type { ReplicaState } from '../status.ts'
import { REPLICAS } from '../tuning.ts'

/** Latencies within this factor of each other, as a logarithm, count as equal. */
const CHANCE_LOG = 0.2

/** What this gateway has seen of one replica. */
export class ReplicaHealth {
  readonly url: string
  state: ReplicaState
  sinceMs: number
  /** Quick calls and long ones are balanced apart, or a replica with few long polls would get every quick call. */
  readonly inFlight = { quick: 0, long: 0 }
  /** The mean logarithm of its latency, over what is usual for the same routes. */
  logSlowness = 0
  /** Failures that a sibling would not have had, less a little for each success. */
  strikes = 0
  /** Calls sent to it since its last answer, and when one of them should have been answered. */
  unanswered = 0
  dueMs = Infinity
  pickedMs = -Infinity
  /** How long it may go without a call. Each trial that it does not pass doubles this. */
  restMs: number = REPLICAS.firstRestMs

  constructor(url: string, state: ReplicaState, nowMs: number) {
    this.url = url
    this.state = state
    this.sinceMs = nowMs
  }

  /** What each call in flight counts as, when the least loaded replica is chosen. */
  weight(bestLogSlowness: number, nowMs: number): number {
    const warmth = this.state === 'warming' ? Math.min(1, (nowMs - this.sinceMs) / REPLICAS.warmUpMs) : 1
    // Squared, so that a small replica's queue stays short even beside one many times its size.
    const slowness = Math.exp(2 * Math.max(0, this.logSlowness - bestLogSlowness - CHANCE_LOG))
    return slowness * REPLICAS.firstShare ** (warmth - 1)
  }
}
