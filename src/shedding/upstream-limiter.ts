import type { Clock, Random } from '../clock.ts'
import type { Upstream } from '../policy/model.ts'
import { PRIORITIES } from '../policy/priority.ts'
import { sum } from './average.ts'
import { Member } from './fleet/member.ts'
import type { Grant } from './fleet/messages.ts'
import type { Route } from './measure/route.ts'
import { firstGrant } from './planner.ts'
import type { Waiter } from './queue/class-queue.ts'
import { Dispatcher } from './queue/dispatcher.ts'
import type { Slots } from './queue/slots.ts'
import { ReplicaSet } from './replicas/replica-set.ts'
import { wouldShed } from './shadow.ts'
import type { BottleneckStatus, RouteStatus, SheddingEvent, UpstreamStatus } from './status.ts'
import { ROUTES } from './tuning.ts'
import type { Permit, ReplicaCall, Shed, Ticket, UpstreamLoad, Work } from './work.ts'

const KEPT_EVENTS = 50

export type UpstreamSettings = Pick<Upstream, 'urls' | 'concurrency' | 'shared' | 'timeoutMs'> &
  Partial<Pick<Upstream, 'healthCheck'>>

export interface Surroundings {
  readonly clock: Clock
  readonly random: Random
  readonly gatewayId: string
  readonly onEvent: (event: SheddingEvent) => void
}

/** One upstream on this gateway: its slots, its replicas, and its part in the fleet. */
export class UpstreamLimiter {
  readonly dispatcher: Dispatcher
  readonly member: Member
  readonly replicas: ReplicaSet
  settings!: UpstreamSettings
  readonly #name: string
  readonly #surroundings: Surroundings
  readonly #events: SheddingEvent[] = []
  #tickMs: number
  #sweptMs = 0

  constructor(name: string, surroundings: Surroundings) {
    const { clock, gatewayId } = surroundings
    this.#name = name
    this.#surroundings = surroundings
    this.#tickMs = clock.nowMs()
    this.dispatcher = new Dispatcher(clock, firstGrant(clock.unixMs()))
    this.member = new Member(gatewayId, this.dispatcher, (grant): void => this.#apply(grant), clock)
    this.replicas = new ReplicaSet(clock, (url, state, reason): void => {
      this.#record({ unixMs: clock.unixMs(), upstream: name, kind: 'replica', url, state, reason })
    })
  }

  configure(settings: UpstreamSettings, replicaUrls: readonly string[], shadow: boolean): void {
    this.settings = settings
    this.dispatcher.enforcing = !shadow
    this.member.bounds = settings.concurrency
    this.replicas.configure(replicaUrls)
    if (settings.healthCheck === undefined) this.replicas.setUnwell(new Set())
    this.member.tick({ slowReplicasMs: this.replicas.slowReplicasMs, turnMs: 0 }, this.#surroundings.clock.nowMs())
  }

  acquire(work: Work, onTurn: Waiter['onTurn']): Permit | Shed | Ticket {
    const { dispatcher } = this
    const answer = dispatcher.acquire(work, onTurn)
    if (!dispatcher.enforcing && answer.kind === 'permit') {
      const maxShare = dispatcher.allotment.maxShare.share.slots / dispatcher.inFlight
      answer.wouldShed = wouldShed(
        dispatcher.allotment.slotsOf(answer.route),
        answer.route.rank,
        maxShare,
        this.#surroundings.random,
      )
    }
    return answer
  }

  pickReplica(work: Work, avoid: string | undefined, ranked: readonly string[] | undefined): ReplicaCall {
    const { allotment } = this.dispatcher
    const route = this.replicas.urls.length > 1 ? allotment.routes.find(work) : undefined
    const crowded = route !== undefined && allotment.slotsOf(route).grant.state !== 'open'
    return this.replicas.pick(route, avoid, crowded, ranked)
  }

  /** `turnMs` is how long an answer may wait for the gateway's event loop. */
  tick(turnMs: number): void {
    const nowMs = this.#surroundings.clock.nowMs()
    const elapsedMs = Math.max(1, nowMs - this.#tickMs)
    this.#tickMs = nowMs
    this.dispatcher.tick(this.settings.timeoutMs, elapsedMs, nowMs)
    this.member.tick({ slowReplicasMs: this.replicas.slowReplicasMs, turnMs }, nowMs)
    if (nowMs - this.#sweptMs < ROUTES.keptMsPerCall) return
    this.#sweptMs = nowMs
    this.dispatcher.allotment.routes.sweep(nowMs)
  }

  load(): UpstreamLoad {
    const { grant, queued, routes } = this.dispatcher.allotment
    const found = grant.bottlenecks.filter(({ state }): boolean => state !== 'open')
    const limit = sum(found, (each): number => each.limit) || Infinity
    const share = found.length > 0 ? sum(found, (each): number => each.share.slots) : Infinity
    return {
      upstream: this.#name,
      limit: Math.round(Math.min(limit, this.settings.concurrency.max)),
      share: Math.round(Math.min(share, grant.maxShare.slots)),
      inFlight: this.dispatcher.inFlight,
      queued,
      gateways: grant.gateways,
      unloadedMs: byEndpoint(routes.byKey.values()),
    }
  }

  status(includeRoutes: boolean): UpstreamStatus {
    const { dispatcher } = this
    const { min, max } = this.settings.concurrency
    const routes = includeRoutes
      ? [...dispatcher.allotment.routes.byKey.values()].sort((a, b): number => b.requests - a.requests)
      : []
    const statusOf = (slots: Slots): BottleneckStatus => ({
      id: slots.grant.id,
      state: slots.grant.state,
      limit: min === max ? Infinity : Math.round(slots.grant.limit),
      inFlight: slots.inFlight,
      queued: slots.queued,
      shedding: PRIORITIES.filter((_, rank): boolean => slots.classes[rank]?.shedding === true),
      routes: routes.filter((route): boolean => dispatcher.allotment.slotsOf(route) === slots).map(routeStatus),
    })
    const bottlenecks = [...dispatcher.allotment.bottlenecks.values()].map(statusOf).sort((a, b): number => a.id - b.id)
    return { upstream: this.#name, bottlenecks, replicas: this.replicas.status(), events: [...this.#events] }
  }

  #apply(grant: Grant): void {
    this.dispatcher.apply(grant)
    const unixMs = this.#surroundings.clock.unixMs()
    for (const change of grant.changes) this.#record({ unixMs, upstream: this.#name, kind: 'bottleneck', ...change })
  }

  #record(event: SheddingEvent): void {
    if (this.#events.push(event) > KEPT_EVENTS) this.#events.shift()
    this.#surroundings.onEvent(event)
  }
}

function routeStatus({ template, priority, unloadedMs, calls }: Route): RouteStatus {
  return { route: template, priority, unloadedMs: unloadedMs || undefined, inFlight: calls.size }
}

/** The mean time for which a call to each of the policy's endpoints holds a worker. */
function byEndpoint(routes: Iterable<Route>): Map<string, number> {
  const means = new Map<string, number>()
  const counts = new Map<string, number>()
  for (const { endpoint, unloadedMs, streamMs, requests } of routes) {
    if (unloadedMs === 0) continue
    const count = (counts.get(endpoint) ?? 0) + requests
    const meanMs = means.get(endpoint) ?? 0
    counts.set(endpoint, count)
    means.set(endpoint, meanMs + (requests / count) * (unloadedMs + streamMs - meanMs))
  }
  return means
}
