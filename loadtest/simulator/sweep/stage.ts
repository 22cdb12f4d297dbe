import { type Check, goodput, latencyMs, type Span, served } from '../checks.ts'
import {
  type Clientele,
  mix,
  type ReplicaSettings,
  type Scenario,
  type ServiceEvent,
  type Stream,
} from '../scenario.ts'
import { critical, users } from '../scenarios/parts.ts'
import type { Scale } from './scale.ts'

/** With mixed routes: each one's share of the calls, and its work as a multiple of the mean. */
const FAST = { share: 0.8, work: 1 / 3 }
const SLOW = { share: 0.2, work: 11 / 3 }

/**
 * A story is told in beats and in multiples of capacity, so that it means the same at every scale. A beat is one
 * call's latency, or longer where the service is too small or too fast to show anything in that time.
 */
export interface Story {
  /** Its least length. */
  readonly beats: number
  /** What it cannot leave to chance. */
  readonly needs?: Partial<Scale>
  /** For what a gateway is given seconds to do, however fast the service. */
  readonly minBeatMs?: number
  /** Multiplies the clients' timeout, for a story that slows the service. */
  readonly patience?: number
  tell(stage: Stage): Telling
}

export interface Telling extends Pick<Scenario, 'traffic' | 'serviceEvents' | 'dependencies'> {
  readonly service?: Partial<ReplicaSettings>
  /** Adds a replica of average size, as number 0, whose workers are not counted in the capacity. */
  readonly spareReplica?: boolean
  readonly checks: readonly Check[]
}

/** Turns beats and multiples of capacity into seconds and rates. */
export class Stage {
  readonly scale: Scale
  readonly capacityRps: number
  /** In seconds. */
  readonly beat: number
  readonly seconds: number
  readonly serviceMs: Readonly<Record<string, number>>
  readonly timeoutMs: number

  /** `pace` shortens every beat, and `length` puts off the end. */
  constructor(story: Story, scale: Scale, pace = 1, length = 1) {
    const { workers, meanMs, sigma, gateways, mixed } = scale
    const callsPerBeat = (10 + 20 * sigma ** 2) * (mixed ? SLOW.work : 1)
    const slowestMs = meanMs * (mixed ? SLOW.work : 1)
    const minBeatMs = story.minBeatMs ?? (gateways > 1 ? 100 : 40)
    this.scale = scale
    this.capacityRps = (1000 * workers) / meanMs
    this.beat = (pace * Math.max(slowestMs, (meanMs * callsPerBeat) / workers, minBeatMs)) / 1000
    this.seconds = length * story.beats * this.beat
    this.serviceMs = mixed ? { item: FAST.work * meanMs, report: slowestMs } : { item: meanMs }
    // Clients wait a second, or ten latencies, or long enough for all but one in a thousand unloaded calls.
    const latencies = 8 + Math.max(2, Math.exp(sigma * (3.1 - sigma / 2)))
    this.timeoutMs = Math.max(1000, (story.patience ?? 1) * slowestMs * latencies)
  }

  at(beats: number): number {
    return beats * this.beat
  }

  /** By default, to the end. */
  span(from: number, to?: number): Span {
    return [this.at(from), to === undefined ? this.seconds : this.at(to)]
  }

  /** All four classes. */
  load(multiple: number, rest: Clientele = {}): Stream[] {
    return this.#overRoutes(mix(multiple * this.capacityRps, rest))
  }

  loadOf(priority: Stream['priority'], multiple: number, rest: Clientele = {}): Stream[] {
    return this.#overRoutes([{ priority, rps: multiple * this.capacityRps, ...rest }])
  }

  change(beats: number, service: Partial<ReplicaSettings>, replica?: number): ServiceEvent {
    return { at: this.at(beats), service, replica }
  }

  /** An overload is under control from this beat on. `slowedBy` is the service's latency by then, as a multiple. */
  holds(from: number, slowedBy = 1): Check[] {
    const span = this.span(from)
    return [
      served(span, critical, 99),
      goodput(span, this.capacityRps / slowedBy, 88, users),
      latencyMs(span, critical, 50, 3.5 * slowedBy * this.scale.meanMs + 10),
    ]
  }

  #overRoutes(streams: Stream[]): Stream[] {
    if (!this.scale.mixed) return streams
    return streams.flatMap((stream): Stream[] =>
      'rps' in stream
        ? [
            { ...stream, rps: FAST.share * stream.rps },
            { ...stream, rps: SLOW.share * stream.rps, route: 'report' },
          ]
        : [stream],
    )
  }
}
