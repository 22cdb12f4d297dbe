// What the gateways of a fleet say to each other. Readers ignore fields that they do not know, so a release may add
// some. Any other change needs a new key version in src/redis/fleet-exchange.ts.
import { z } from 'zod'
import { BOTTLENECK_STATES, REASONS, type Reason } from '../status.ts'

/** JSON writes Infinity as null. */
const unbounded = z
  .number()
  .nullable()
  .transform((value): number => value ?? Infinity)

/** What has happened since the last report to the calls of one route that were sent under one grant. */
const cohort = z.object({
  /** That of the grant. */
  stampMs: z.number(),
  /** A costly call of a heavy caller counts as several once it has been answered. */
  sent: z.number(),
  ended: z.number(),
  /** Of those that ended, the ones that were timed, were answered 503, and were given up on after their usual time. */
  answered: z.number(),
  rejected: z.number(),
  dropped: z.number(),
  /** The sum of the answers' latencies and of their squares, and how long the dropped calls were waited for. */
  answeredMs: z.number(),
  squaredMs: z.number(),
  droppedMs: z.number(),
})

const routeReport = z.object({
  key: z.string(),
  rank: z.number(),
  /** What the gateway was last told of it, which a new leader carries on from. */
  bottleneck: z.number(),
  unloadedMs: z.number(),
  /** Whether its calls keep a worker after their first byte. */
  streams: z.boolean().default(false),
  /** Calls that hold a slot, and how many of those are late. */
  inFlight: z.number(),
  late: z.number(),
  cohorts: z.array(cohort),
})

/** The slots that requests of one standing could use. A standing is a class, and then a caller's level in it. */
const demand = z.array(z.object({ standing: z.number(), slots: z.number() }))

const bottleneckReport = z.object({
  id: z.number(),
  demand,
  /** The part of the demand that has no slot, and the ranks of the classes in it. */
  unmet: z.number(),
  waiting: z.array(z.number()),
  /** How long the work that has not been admitted would take. */
  backlogMs: unbounded.default(Infinity),
})

/** Work that a caller has been given at one gateway. */
const usage = z.object({ caller: z.string(), rank: z.number(), requests: z.number(), workMs: z.number() })

/** From each gateway to the leader. */
export const reportSchema = z.object({
  gateway: z.string(),
  /** That of the grant that it now follows. */
  stampMs: z.number(),
  routes: z.array(routeReport),
  bottlenecks: z.array(bottleneckReport),
  /** Calls that hold no slot, but count towards the policy's maximum. */
  slotless: z.number(),
  usage: z.array(usage),
})

/** One gateway's part of a limit. Standings below `cutoff` fit everywhere, and those above its class nowhere. */
const share = z.object({ slots: unbounded, cutoff: unbounded })

const bottleneckGrant = z.object({
  id: z.number(),
  state: z.enum(BOTTLENECK_STATES),
  /** Whether a probe has shown it to be full. */
  full: z.boolean(),
  /** Whether it is still seen to be, so that excess demand may be refused. */
  delivering: z.boolean().default(true),
  limit: unbounded,
  share,
  /** The baseline of its typical call, and what the queue now adds to each. */
  unloadedMs: z.number(),
  delayMs: z.number(),
  /** For shadow mode: this gateway's part of the answers a millisecond, from before clients began to give up. */
  capacityPerMs: z.number(),
})

const change = z.object({
  id: z.number(),
  state: z.enum(BOTTLENECK_STATES),
  reason: z.enum(Object.keys(REASONS) as Reason[]),
  limit: unbounded,
})

/** From the leader to each gateway. */
export const grantSchema = z.object({
  /** The leader's time. Calls carry it, so no two clocks are ever compared. */
  stampMs: z.number(),
  gateways: z.number(),
  /** New routes join the first. */
  bottlenecks: z.array(bottleneckGrant).min(1),
  /** Those of the gateway's last report. `unloadedMs` is 0 until it is known. */
  routes: z.array(
    z.object({
      key: z.string(),
      bottleneck: z.number(),
      unloadedMs: z.number(),
      lateMs: z.number(),
      undecided: z.boolean().default(false),
      promising: z.boolean(),
      faulty: z.boolean().default(false),
    }),
  ),
  /** Of the policy's maximum. */
  maxShare: share,
  changes: z.array(change),
  /** At the other gateways. */
  usage: z.array(usage),
})

export type Cohort = z.infer<typeof cohort>
export type RouteReport = z.infer<typeof routeReport>
export type Demand = z.infer<typeof demand>
export type CallerUsage = z.infer<typeof usage>
export type Report = z.infer<typeof reportSchema>
export type Share = z.infer<typeof share>
export type BottleneckGrant = z.infer<typeof bottleneckGrant>
export type Change = z.infer<typeof change>
export type Grant = z.infer<typeof grantSchema>

/** What a gateway leaves in Redis at one exchange: a follower its report, and the leader a grant for each gateway. */
export interface Post {
  readonly report: Report | undefined
  readonly grants: ReadonlyMap<string, readonly Grant[]>
}

/** What it takes away. */
export type Mail =
  | { readonly leads: true; readonly reports: readonly Report[] }
  | { readonly leads: false; readonly grants: readonly Grant[] }

/** One gateway's side of the exchange about one upstream. */
export interface FleetMember {
  readonly gatewayId: string
  /** Undefined when no exchange is due. */
  post(): Post | undefined
  receive(mail: Mail): void
}
