// A scenario is plain data, so that one declaration can be played in virtual time and over sockets.
// Times are in seconds unless their name says otherwise.
import type { Priority } from '../../src/policy/priority.ts'

type ByRoute = Readonly<Record<string, number>>

/** Workers behind one queue. */
export interface PoolSettings {
  readonly workers: number
  /** The mean work of each route. Infinity hangs without using a worker. */
  readonly serviceMs: ByRoute
  /** The standard deviation of the logarithm of that work. */
  readonly sigma?: number
  /** Multiplies all work. */
  readonly slowBy?: number
  /** Is added to all work, as by a dependency that has turned slow. */
  readonly addedMs?: number
  /** `shared-cores` starts every call at once and divides the workers among them. It cannot change during a run. */
  readonly discipline?: 'oldest-first' | 'newest-first' | 'shared-cores'
  /** Extra work for each further multiple of `workers` that is present. */
  readonly thrash?: number
  /** Work takes half as long in an empty pool as in a full one, as in a model server. */
  readonly batching?: boolean
  /** It takes calls but starts no work. */
  readonly frozen?: boolean
}

export interface ReplicaSettings extends PoolSettings {
  /** With this many calls waiting, it answers 503 at once. */
  readonly backlog?: number
  /** The share of a route's calls that is answered 503 at once, whatever the load. */
  readonly faulty?: ByRoute
  /** The share of all calls that is answered 500 at once. */
  readonly failing?: number
  /** It refuses connections, and breaks those that it had. */
  readonly down?: boolean
  /** The share of a route's calls that a cache answers, with no worker. */
  readonly cached?: ByRoute
  /** Long polls wait with no worker, for up to twice this mean. Infinity is never answered. */
  readonly pollMs?: ByRoute
  /** The status that follows a route's work, if it is not 200. */
  readonly statuses?: ByRoute
  /** These routes stream: the first token comes this long after work starts. A queued call goes when its client does. */
  readonly prefillMs?: ByRoute
  /** A call that finds no idle connection waits its turn to be accepted, which takes this long each. */
  readonly acceptMs?: number
}

/** `pulse` alternates between `low` and the full rate. `ramp` climbs from `low` to the full rate. */
export type Shape =
  | { readonly kind: 'pulse'; readonly low: number; readonly seconds: number }
  | { readonly kind: 'ramp'; readonly low: number }

/** What the clients of a stream have in common. */
export interface Clientele {
  readonly from?: number
  readonly to?: number
  readonly shape?: Shape
  readonly route?: string
  /** The route whose path its calls have, so that only their class tells them apart, as with GraphQL. */
  readonly looksLike?: string
  /** Each call has a path that was never seen before, as a scanner's do. */
  readonly randomPaths?: boolean
  /** Names the callers, and lets a check pick them out. */
  readonly group?: string
  readonly callers?: number
  /** By default, any that is running. */
  readonly gateway?: number
  /** Its calls go around the gateway. */
  readonly direct?: boolean
  /** How long a client waits for the first byte of the body. */
  readonly timeoutMs?: number
  /** Each request is a visit of this many calls, which fails with the first call that does. */
  readonly steps?: number
  /** The pause between the calls of a visit. */
  readonly thinkMs?: number
}

/** How a stream's requests arrive. */
type Arrivals =
  /** Poisson arrivals, which never wait for an answer. */
  | { readonly rps: number }
  /** This many at once. */
  | { readonly burst: number }
  /** A closed loop: each connection sends again `pauseMs` after its call has ended, however it ended. */
  | { readonly connections: number; readonly pauseMs: number }

export type Stream = { readonly priority: Priority } & Clientele & Arrivals

/** The part of a gateway's policy that a scenario may set. */
export interface GatewaySettings {
  readonly concurrency?: { readonly min: number; readonly max: number }
  readonly shadow?: boolean
}

export type ServiceEvent =
  /** Without `replica`, all of them change. */
  | { readonly at: number; readonly service: Partial<ReplicaSettings>; readonly replica?: number }
  | { readonly at: number; readonly dependency: string; readonly change: Partial<PoolSettings> }

export type FleetEvent =
  | { readonly at: number; readonly crash: number }
  | { readonly at: number; readonly join: number; readonly changes?: GatewaySettings }
  | { readonly at: number; readonly redis: 'away' | 'back' }

export interface Scenario extends GatewaySettings {
  readonly seconds: number
  /** Each replica's settings. */
  readonly service: ReplicaSettings
  /** How each replica differs from `service`. By default there is one. */
  readonly replicas?: readonly Partial<ReplicaSettings>[]
  /** Pools that all replicas share. A call keeps its worker while it waits for the one that serves its route. */
  readonly dependencies?: Readonly<Record<string, PoolSettings>>
  readonly serviceEvents?: readonly ServiceEvent[]
  readonly traffic: readonly Stream[]
  /** The default for its streams. */
  readonly timeoutMs?: number
  /** The policy has one pattern for each class, and none for any route. */
  readonly unlisted?: boolean
  /** The mean delay that a busy machine adds to each answer. Over sockets the real one adds its own. */
  readonly noiseMs?: number
  /** How many run from the start. */
  readonly gateways?: number
  /** Counts the bytes that would pass through Redis, which takes most of a fleet's time. */
  readonly weighsMessages?: boolean
  readonly fleetEvents?: readonly FleetEvent[]
}

export const routeOf = (stream: Stream): string => stream.route ?? 'item'
export const groupOf = (stream: Stream): string => stream.group ?? 'user'
export const timeoutMsOf = (scenario: Scenario, stream: Stream): number =>
  stream.timeoutMs ?? scenario.timeoutMs ?? 1000
export const replicaCount = (scenario: Scenario): number => scenario.replicas?.length ?? 1

/** What the policy says of a stream's calls, besides their class. */
export function endpointOf(scenario: Scenario, stream: Stream): { pattern: string; holdSlot: boolean } {
  const route = routeOf(stream)
  const holdSlot = scenario.service.prefillMs?.[route] !== undefined
  // A policy cannot hold the slots of a route that it does not list.
  const listed = holdSlot || !(scenario.unlisted || stream.randomPaths)
  return { pattern: listed ? `GET /${stream.looksLike ?? route}/**` : '/**', holdSlot }
}

/** `rps` split over the classes as a typical API's traffic is. */
export function mix(rps: number, rest: Clientele = {}): Stream[] {
  return [
    { priority: 'critical', rps: 0.1 * rps, ...rest },
    { priority: 'interactive', rps: 0.25 * rps, ...rest },
    { priority: 'background', rps: 0.35 * rps, ...rest },
    { priority: 'bulk', rps: 0.3 * rps, ...rest },
  ]
}
