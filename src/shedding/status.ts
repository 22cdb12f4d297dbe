// What shedding says of itself, for metrics, logs and the operator API.
import type { Priority } from '../policy/priority.ts'

export const BOTTLENECK_STATES = ['open', 'suspected', 'probing', 'limited', 'stalled'] as const
export type BottleneckState = (typeof BOTTLENECK_STATES)[number]

export const REPLICA_STATES = ['healthy', 'warming', 'ejected'] as const
export type ReplicaState = (typeof REPLICA_STATES)[number]

/** Why a state changed. The keys are metric labels, and the sentences are for people. */
export const REASONS = {
  'calls-late': 'More calls are in flight than the answers explain',
  'calls-refused': 'The upstream answers 503, or too late, more often than usual',
  'queue-cleared': 'A second look found no lasting queue',
  'routine-probe': 'It is time to measure unloaded latency again',
  'capacity-changed': 'The service answers less, or more slowly, than when it was measured',
  'latency-falling': 'Latency fell with fewer calls in flight, and may fall further',
  'queue-confirmed': 'Latency fell when fewer calls were sent',
  'refusals-confirmed': 'Failures stopped when fewer calls were sent',
  'no-queue': 'Sending fewer calls did not help, so the service is not full',
  'long-tail': 'Latencies differ too widely for a queue, so the first measurement was too low',
  'no-answers': 'Clients give up and nothing is answered',
  'never-answers': 'These routes have never answered, and holding them back did not help',
  'answers-resumed': 'The service answers again',
  'load-passed': 'The load that the limit was set for has passed',
  split: 'Some routes are late while others are prompt',
  merged: 'Two sets of routes wait in the same queue',
  unreachable: 'The replica takes no connections',
  failing: 'The replica fails calls that others answer',
  slow: 'The replica is far slower than the others',
  silent: 'The replica has stopped answering while others answer',
  'check-failed': 'The replica fails a health check that others pass',
  'check-cleared': 'The replica passes its health check, or no other does',
  'trial-passed': 'The replica answered a trial call',
  'no-better-replica': 'The other replicas are no better',
  'warmed-up': 'The replica keeps up with its full share',
} as const
export type Reason = keyof typeof REASONS

/** A change of state. It holds no text from any request, so it may be logged. */
export type SheddingEvent = { readonly unixMs: number; readonly upstream: string; readonly reason: Reason } & (
  | { readonly kind: 'bottleneck'; readonly id: number; readonly state: BottleneckState; readonly limit: number }
  | { readonly kind: 'replica'; readonly url: string; readonly state: ReplicaState }
)

export interface RouteStatus {
  /** Learned from requests, such as `GET /users/*`. Only for those who hold the admin token. */
  readonly route: string
  readonly priority: Priority
  /** Undefined until it has been measured. */
  readonly unloadedMs: number | undefined
  readonly inFlight: number
}

/** Routes that are limited together. */
export interface BottleneckStatus {
  readonly id: number
  readonly state: BottleneckState
  /** For the whole fleet. While `open`, it only paces growth. Infinity under a fixed `concurrency`. */
  readonly limit: number
  readonly inFlight: number
  readonly queued: number
  /** The classes that are being refused at once. */
  readonly shedding: readonly Priority[]
  /** Those that this gateway has seen, the busiest first. */
  readonly routes: readonly RouteStatus[]
}

export interface ReplicaStatus {
  readonly url: string
  readonly state: ReplicaState
  readonly inFlight: number
  /** Its latency as a multiple of the best replica's, on the same routes. */
  readonly slowness: number
}

export interface UpstreamStatus {
  readonly upstream: string
  readonly bottlenecks: readonly BottleneckStatus[]
  readonly replicas: readonly ReplicaStatus[]
  /** The latest changes, oldest first. */
  readonly events: readonly SheddingEvent[]
}
