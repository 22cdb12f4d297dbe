import { LRUCache } from 'lru-cache'
import type { ReplicaState } from '../status.ts'
import { CALLS, GROUPING, LIMIT, REPLICAS } from '../tuning.ts'

/** A replica that answers no long poll may still be well, so quick calls and long ones are judged apart. */
export type Kind = 'quick' | 'long'

/** What this gateway has seen of one replica. */
export class ReplicaHealth {
  readonly url: string
  state: ReplicaState
  sinceMs: number
  /** By bottleneck. Long polls have their own, and say nothing of the workers that other calls need. */
  readonly inFlight = new Map<number, number>()
  /** The mean logarithm of its latency, over what is usual for the same routes. */
  logSlowness = 0
  /** The mean latency of its latest answers, by bottleneck. */
  readonly latencyMs = new LRUCache<number, number>({ max: GROUPING.maxBottlenecks })
  /** Failures that a sibling would not have had, less a little for each success. */
  strikes = 0
  /** Successes since its last strike. */
  streak = 0
  /** Calls that it has failed since its last success. */
  failedInARow = 0
  /** Calls sent to it since its last answer, and when one of them should have been answered. */
  readonly silence = { quick: { calls: 0, dueMs: Infinity }, long: { calls: 0, dueMs: Infinity } }
  /** The kind of call that it was ejected for, which its trials must be of. */
  faultKind: Kind = 'quick'
  pickedMs = -Infinity
  /** How many calls have gone to the others since. */
  passedOver = 0
  /** Whether its last call could not connect. Such a call is sent again, so a trial of it costs nothing. */
  unreachable = false
  /** Whether it fails a health check that a sibling passes. It then stays ejected, and gets no trial. */
  unwell = false
  /** Whether that check alone ejected it, so that passing is enough to return. */
  ejectedByCheck = false
  /** How long it may go without a call. Each trial that it does not pass doubles this. */
  restMs: number = REPLICAS.firstRestMs

  /** Whether it was ejected for its silence. After a short pause it has not gone cold. */
  paused = false
  warmUpMs: number = REPLICAS.warmUpMs

  constructor(url: string, state: ReplicaState, nowMs: number) {
    this.url = url
    this.state = state
    this.sinceMs = nowMs
  }

  /** Moving a session breaks it, so sessions stay on an ejected replica for as long as it serves any call. */
  get isLost(): boolean {
    return this.state === 'ejected' && (this.unreachable || this.unwell || this.failedInARow >= REPLICAS.strikes)
  }

  countSent(nowMs: number): void {
    if (this.state === 'ejected') this.restMs = Math.min(REPLICAS.maxRestMs, 2 * this.restMs)
    this.pickedMs = nowMs
    this.passedOver = 0
  }

  expectAnswer(kind: Kind, usualMs: number, nowMs: number): void {
    const silence = this.silence[kind]
    if (++silence.calls >= REPLICAS.silentCalls)
      silence.dueMs = Math.min(silence.dueMs, nowMs + CALLS.minPatienceMs + REPLICAS.slowness * usualMs)
  }

  countInFlight(bottleneckId: number, change: 1 | -1): void {
    const calls = (this.inFlight.get(bottleneckId) ?? 0) + change
    if (calls > 0) this.inFlight.set(bottleneckId, calls)
    else this.inFlight.delete(bottleneckId)
  }

  countAnswered(bottleneckId: number, latencyMs: number): void {
    const meanMs = this.latencyMs.get(bottleneckId) ?? latencyMs
    this.latencyMs.set(bottleneckId, meanMs + 2 * REPLICAS.step * (latencyMs - meanMs))
  }

  breakSilence(kind: Kind): void {
    Object.assign(this.silence[kind], { calls: 0, dueMs: Infinity })
  }

  /** A failure is no strike if the best sibling fails enough of the same calls too. */
  countEnded(failed: boolean, siblingFailures: number, logSlowness: number, crowded: boolean): void {
    const forgiveness = crowded ? REPLICAS.crowdedForgiveness : REPLICAS.forgiveness
    const strike = failed ? Math.max(-1, 1 - siblingFailures / REPLICAS.sharedFailures) : -forgiveness
    this.strikes = Math.max(0, this.strikes + strike)
    this.streak = strike > 0 ? 0 : this.streak + Number(!failed)
    this.countSlowness(logSlowness)
  }

  countSlowness(logSlowness: number): void {
    this.logSlowness += REPLICAS.step * (logSlowness - this.logSlowness)
  }

  /** One that returns starts level with the best of the others. */
  enter(state: ReplicaState, bestLogSlowness: number, nowMs: number): void {
    if (this.state === 'ejected') {
      this.warmUpMs = Math.min(REPLICAS.warmUpMs, this.paused ? nowMs - this.sinceMs : Infinity)
      this.strikes = 0
      this.ejectedByCheck = false
      this.logSlowness = bestLogSlowness < Infinity ? bestLogSlowness : 0
      for (const kind of ['quick', 'long'] as const) this.breakSilence(kind)
    }
    if (state === 'healthy') this.restMs = REPLICAS.firstRestMs
    this.state = state
    this.sinceMs = this.pickedMs = nowMs
  }

  isRested(kind: Kind, critical: boolean, crowded: boolean, nowMs: number): boolean {
    if (this.unwell) return false
    // A critical call, or one of another kind, is a trial only when no other comes.
    const unfit = critical || (this.state === 'ejected' && !this.unreachable && kind !== this.faultKind)
    const restMs = this.restMs + (unfit ? REPLICAS.maxRestMs : 0)
    // While requests are being lost for want of room, a replica that stays out costs more than its trial.
    const costly = !this.unreachable && !(crowded && this.state === 'ejected')
    return (
      nowMs - this.pickedMs >= restMs && (!costly || this.passedOver >= (REPLICAS.restCallsPerSecond * restMs) / 1000)
    )
  }

  /** What each call in flight counts as, when the least loaded replica is chosen. */
  weight(bestLogSlowness: number, nowMs: number): number {
    if (this.state === 'ejected') return Infinity
    const warmth = this.state === 'warming' ? Math.min(1, (nowMs - this.sinceMs) / this.warmUpMs) : 1
    // Squared, so that a small replica's queue stays short even beside one many times its size.
    const slowness = Math.exp(2 * Math.max(0, this.logSlowness - bestLogSlowness - Math.log(LIMIT.inflated)))
    return Math.min(REPLICAS.slowness, slowness) * REPLICAS.firstShare ** (warmth - 1)
  }
}
