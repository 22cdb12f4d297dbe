import { clamp } from '../average.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import type { Reason } from '../status.ts'
import { FLEET, LIMIT, PACING, PROBE, SPAN } from '../tuning.ts'
import { RejectionCap } from './rejection-cap.ts'
import { Span } from './span.ts'

interface Start {
  /** False if no queue has been shown, as when a gateway without Redis cannot probe. */
  readonly probed?: boolean
  readonly gain?: number
}

/** What is known of a bottleneck that has been found full, and the limit that follows. */
export class Capacity {
  workers: number
  cap: RejectionCap | undefined
  /** When the limit last held a request back. */
  throttledMs: number
  /** Whether the limit has been seen to fill the service. A lull in a slowdown can mislead a probe. */
  filled = false
  /** Whether the limit held little back in the last measurement. */
  slack = false
  /** The part of the limit that is not handed out, because a fleet's gateways borrow that much beyond their shares. */
  borrowedShare = 0
  #probed: boolean
  #gain: number
  #probedWorkers: number
  readonly #span = new Span()
  #leastLimit = 0
  #roomyWindows = 0
  #rest: number = PROBE.firstRest
  #nextProbeMs: number

  constructor(workers: number, nowMs: number, { probed = true, gain = LIMIT.gain }: Start = {}) {
    this.#probed = probed
    this.#gain = gain
    this.workers = this.#probedWorkers = workers
    this.throttledMs = nowMs
    this.#nextProbeMs = nowMs + PROBE.firstRestMs
  }

  /** False while it rests on latency alone, which cannot tell a full service from a slow one. */
  get probed(): boolean {
    return this.#probed
  }

  /** The least latency that the limit allows for. */
  get spanMs(): number {
    return this.#span.ms
  }

  get limit(): number {
    return Math.min(Math.max(this.#gain * this.workers + 1, this.#leastLimit), this.cap?.slots ?? Infinity)
  }

  /** Follows throughput between probes. Returns the reason for another, if one is due. */
  track(window: ThroughputWindow, { gateways, mode, nowMs }: Tick, slowReplicasMs?: number): Reason | undefined {
    const rejecting = window.excessRejected > 0
    if (rejecting && !window.steady) return undefined
    const widening = this.#span.update(window, slowReplicasMs, nowMs)
    const { estimatedWorkers: workers, meanInFlight, throttled, queueing } = window
    this.slack = window.slack
    const borrowed = this.borrowedShare + (throttled ? FLEET.borrowStep * (meanInFlight / this.limit - 1) : 0)
    this.borrowedShare = gateways > 1 ? clamp(borrowed, 0, FLEET.maxBorrowed) : 0
    this.#leastLimit = (this.#span.ms * window.count('answered')) / window.elapsedMs
    // One window with room may only be the service refilling after a cut.
    this.#roomyWindows =
      throttled && !this.cap && window.crowding < this.#gain ** LIMIT.roomyShare ? this.#roomyWindows + 1 : 0
    // Some queues starve a few calls while the rest stay quick.
    const starving = throttled && window.excessDropped > 0
    const asProbed = LIMIT.agreement * workers > this.#probedWorkers
    this.filled ||= starving || (throttled && ((queueing && asProbed) || this.cap !== undefined))
    if (this.#roomyWindows > 1 || nowMs - this.throttledMs > LIMIT.idleMs) this.filled = false
    // Calls with no baseline add nothing to the estimate, so those in flight count too.
    const unqueued = Math.max(workers, meanInFlight / Math.max(1, window.crowding))
    if (this.#roomyWindows > 1) this.workers = Math.max(this.workers, LIMIT.agreement * unqueued)
    else if (throttled || workers > this.workers) this.workers += (workers - this.workers) / 3
    if (mode === 'partitioned') return this.#trackAlone(window, nowMs)

    // A wide span sets the limit by itself, explains any growth, and is tried again each minute.
    const wide = this.#span.ms > SPAN.minMs
    const grown = !wide && this.workers > 2 * this.#probedWorkers
    const changed = grown || LIMIT.agreement * this.workers < this.#probedWorkers
    // A service that has turned slower looks like one that has lost workers, and only a probe can tell.
    this.workers = Math.max(this.workers, this.#probedWorkers / LIMIT.agreement)
    // A shorter queue starves fewer calls.
    this.#gain = clamp(starving ? (1 + this.#gain) / 2 : this.#gain + LIMIT.gainStep, LIMIT.minGain, LIMIT.gain)

    if (rejecting && (throttled || this.cap)) {
      // If the load does not cause them, a cap would only take capacity away.
      if (!this.cap && window.rejectedShare > LIMIT.faultyShare) return 'calls-refused'
      this.cap ??= new RejectionCap(this.limit)
      if (!this.cap.lower(meanInFlight)) return 'calls-refused'
    } else if (throttled && this.cap) {
      this.cap.raise()
      if (this.cap.slots > LIMIT.gain * this.workers + 1) this.cap = undefined
    }
    if (!throttled || !queueing || widening) return undefined
    if (changed && meanInFlight > LIMIT.gain * workers) return 'capacity-changed'
    return nowMs >= this.#nextProbeMs && !wide ? 'routine-probe' : undefined
  }

  /** Calls that use no worker, such as new polls, raise the estimate until they leave. */
  forgetGrowth(): void {
    this.workers = Math.min(this.workers, this.#probedWorkers)
  }

  confirm(workers: number, probeMs: number, nowMs: number): void {
    this.#rest = agree(workers, this.#probedWorkers) ? Math.min(PROBE.longestRest, 2 * this.#rest) : PROBE.firstRest
    this.#probed = true
    this.workers = this.#probedWorkers = workers
    this.#nextProbeMs = nowMs + this.#rest * probeMs
  }

  /**
   * A probe would take the other gateways' queue for the service's own latency. So each class puts up with its own
   * inflation instead, and a probe waits until latency has stayed above what any class would have left standing.
   */
  #trackAlone({ estimatedWorkers, meanInFlight, waitingRank }: ThroughputWindow, nowMs: number): Reason | undefined {
    const gain = FLEET.partitionGains[waitingRank] ?? this.#gain
    this.#gain = gain > this.#gain ? gain : this.#gain + (gain - this.#gain) / 10
    if (meanInFlight < PACING.gain * estimatedWorkers) this.#nextProbeMs = nowMs + PROBE.firstRestMs
    return nowMs > this.#nextProbeMs ? 'capacity-changed' : undefined
  }
}

function agree(a: number, b: number): boolean {
  return a < LIMIT.agreement * b && b < LIMIT.agreement * a
}
