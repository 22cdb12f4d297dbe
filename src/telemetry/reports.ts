// The JSON that the operator API answers with. The dashboard and the commands read it; Redis holds parts of it.
import { z } from 'zod'

/** Refusals of one caller that were alike. The last three fields describe the latest. */
const refusalGroup = z.object({
  reason: z.string(),
  limits: z.array(z.string()).readonly(),
  endpoint: z.string(),
  priority: z.string(),
  shadow: z.boolean(),
  count: z.number(),
  lastUnixMs: z.number(),
  requestId: z.string(),
  retryAfterSeconds: z.number().optional(),
})

export const refusedCaller = z.object({
  caller: z.string(),
  tier: z.string(),
  /** When the caller was first served in this tier, if it was last refused in another. */
  movedUnixMs: z.number().optional(),
  refused: z.number(),
  shadowRefused: z.number(),
  lastUnixMs: z.number(),
  /** The limits that tripped, and `shed`. */
  causes: z.array(z.string()),
})

export const callerRefusals = refusedCaller.omit({ causes: true }).extend({ recent: z.array(refusalGroup) })

/** Something that is or was wrong. Its gateway supplies the text, so one of another release can show any kind. */
const incident = z.object({
  kind: z.string(),
  severity: z.enum(['bad', 'warn']).catch('warn'),
  upstream: z.string().optional(),
  /** The replicas that it is about, since gateways may eject different ones. */
  replicas: z.string().optional(),
  title: z.string(),
  detail: z.string().optional(),
  /** Its title while it was `bad`, if it has eased since. */
  peakTitle: z.string().optional(),
  /** How many it hurt in the seconds that it was judged by. */
  requests: z.number().optional(),
  sinceUnixMs: z.number(),
  /** Absent while it lasts. */
  untilUnixMs: z.number().optional(),
})

export const gatewayPresence = z.object({
  id: z.string(),
  host: z.string(),
  policyDigest: z.string(),
  lastReloadSucceeded: z.boolean(),
  ready: z.boolean(),
  servedRps: z.number(),
  refusedRps: z.number(),
  /** Its worst few. An older gateway sends none. */
  incidents: z.array(incident).optional().catch(undefined),
})

/** Pairs of an endpoint's name and its unloaded latency in milliseconds. */
export const latencies = z.array(z.tuple([z.string(), z.number()]))

export type RefusalGroup = z.infer<typeof refusalGroup>
export type RefusedCaller = z.infer<typeof refusedCaller>
export type CallerRefusals = z.infer<typeof callerRefusals>
export type Incident = z.infer<typeof incident>
export type GatewayPresence = z.infer<typeof gatewayPresence>
export type Latencies = z.infer<typeof latencies>

/** Whose data an answer holds. `note` says why it is only this gateway's. */
export type Scope = { readonly scope: 'fleet' } | { readonly scope: 'local'; readonly note: string }

interface BalanceReport {
  readonly limit: string
  readonly subject?: string | undefined
  readonly capacity: number
  readonly remaining: number
  readonly fullInMs: number
  readonly inFlight?: number | undefined
}

/** A limit that has refused the caller, and counts by something that other callers may share. */
export interface SharedLimit {
  readonly limit: string
  readonly per: string
}

export interface Ban {
  readonly limit: string
  readonly subject?: string | undefined
  readonly endsInMs: number
}

/** The counters that are not full, and the bans. Both are null when Redis, which holds them, is away. */
export interface Standing {
  readonly balances: readonly BalanceReport[] | null
  readonly bans: readonly Ban[] | null
}

export type KeyReport = Scope & Standing & { readonly limit: string }

export type CallerReport = ResetReport &
  Standing & {
    /** That of its API key. For other callers it is known only once they have been refused. */
    readonly tier: string | undefined
    readonly sinceUnixMs: number
    readonly refused: number
    readonly shadowRefused: number
    readonly refusals: readonly RefusalGroup[]
  }

export type ResetReport = Scope & {
  readonly caller: string
  /** Set when `caller` names an organisation. */
  readonly org?: string | undefined
  readonly sharedLimits: readonly SharedLimit[]
}

export type RefusedReport = Scope & { readonly sinceUnixMs: number; readonly callers: readonly RefusedCaller[] }

export interface EndpointCost {
  readonly endpoint: string
  readonly priority: string
  readonly cost: number
  /** Null until the endpoint has been measured. */
  readonly unloadedMs: number | null
  readonly suggestedCost: number | null
}

export type CostReport = Scope & { readonly msPerToken: number | null; readonly endpoints: readonly EndpointCost[] }

/** One that stopped reporting and did not say goodbye. The time is by Redis's clock. */
export type SilentGateway = Pick<GatewayPresence, 'id' | 'host'> & { readonly lastSeenUnixMs: number }

export type FleetReport = Scope & {
  /** The gateway that answers comes first. */
  readonly gateways: readonly GatewayPresence[]
  /** The one that fell silent earliest comes first. */
  readonly silent: readonly SilentGateway[]
}

/** The policy in force on the gateway that answers, and the first errors of a reload that it has rejected since. */
export interface PolicyReport {
  readonly digest: string
  readonly errors: readonly string[]
}

export interface RouteReport {
  /** Learned from requests, so it is callers' text. */
  readonly route: string
  readonly priority: string
  /** Null until the route has been measured. */
  readonly unloadedMs: number | null
  readonly inFlight: number
}

export interface BottleneckReport {
  readonly id: number
  readonly state: string
  /** Null when none is learned, as under a fixed `concurrency`. */
  readonly limit: number | null
  readonly inFlight: number
  readonly queued: number
  readonly shedding: readonly string[]
  /** The busiest first. */
  readonly routes: readonly RouteReport[]
}

export interface ReplicaReport {
  readonly url: string
  readonly state: string
  readonly inFlight: number
  readonly slowness: number | null
}

export type ChangeReport = {
  readonly unixMs: number
  readonly state: string
  readonly reason: string
  /** The reason as a sentence. The gateway supplies it, so a command of another version can print any reason. */
  readonly explanation: string
} & (
  | { readonly kind: 'bottleneck'; readonly bottleneck: number; readonly limit: number | null }
  | { readonly kind: 'replica'; readonly replica: string }
)

export interface UpstreamReport {
  readonly upstream: string
  readonly bottlenecks: readonly BottleneckReport[]
  readonly replicas: readonly ReplicaReport[]
  /** Oldest first. Some may be of a bottleneck that has since merged into another. */
  readonly changes: readonly ChangeReport[]
}

/** The scope is that of limits and bottleneck states. Counts, routes and replicas are always those of `host`. */
export type SheddingReport = Scope & {
  readonly host: string
  readonly unixMs: number
  readonly upstreams: readonly UpstreamReport[]
}
