import { sum } from './average.ts'
import type { BottleneckGrant, CallerUsage, Change, Demand, Grant, Report, Share } from './fleet/messages.ts'
import { demandsOn, sharesOf } from './fleet/shares.ts'
import type { Bottleneck } from './limit/bottleneck.ts'
import { Capacity } from './limit/capacity.ts'
import { Grouping } from './limit/grouping.ts'
import { Pacer } from './limit/pacer.ts'
import { pressureOn } from './limit/pressure.ts'
import { FleetRoutes } from './measure/fleet-routes.ts'
import type { Conditions, Tick } from './measure/tick.ts'
import { heaviest } from './queue/callers.ts'
import { FLEET, LIMIT, PACING } from './tuning.ts'
import type { Bounds } from './work.ts'

interface Gateway {
  report: Report
  heardMs: number
  /** What its next grant is to tell it. */
  readonly routes: Map<string, number>
  readonly changes: Change[]
}

/** The leader's work for one upstream: every gateway's reports in, and a grant for each out. */
export class Planner {
  readonly #gateways = new Map<string, Gateway>()
  readonly #grouping = new Grouping((change): void => {
    for (const { changes } of this.#gateways.values()) changes.push(change)
  })
  readonly #routes = new FleetRoutes(this.#grouping)
  /** Since the last grants, by gateway. */
  #usage: (CallerUsage & { readonly gateway: string })[] = []
  #nowMs: number

  /** Carries on from what this gateway last heard of another leader. */
  constructor(last: Grant, nowMs: number) {
    this.#nowMs = nowMs
    for (const { id, full, limit, state } of last.bottlenecks) {
      const capacity = new Capacity(state === 'probing' ? limit : (limit - 1) / LIMIT.gain, nowMs)
      this.#grouping.add(full ? { name: 'limited', capacity } : { name: 'open', pacer: new Pacer(limit) }, id)
    }
  }

  get gateways(): number {
    return this.#gateways.size
  }

  take(report: Report): void {
    const gateway = this.#gateways.get(report.gateway) ?? { report, heardMs: 0, routes: new Map(), changes: [] }
    this.#gateways.set(report.gateway, Object.assign(gateway, { report, heardMs: this.#nowMs }))
    this.#routes.take(report, this.#nowMs)
    for (const { key, rank } of report.routes) gateway.routes.set(key, rank)
    for (const usage of report.usage) this.#usage.push({ ...usage, gateway: report.gateway })
  }

  /** Moves every bottleneck on by one tick. */
  plan(bounds: Bounds, setting: Conditions & Pick<Tick, 'mode'>, nowMs: number): Map<string, Grant> {
    const { mode } = setting
    const elapsedMs = Math.max(1, nowMs - this.#nowMs)
    // The open calls of a suspended process include its pause, and those of a crashed gateway never end.
    let interrupted = elapsedMs > FLEET.lifeMs
    for (const [id, { heardMs, report }] of this.#gateways) {
      // Without Redis nobody is heard, and the others still use their shares.
      if (mode === 'partitioned' || this.#nowMs - heardMs <= FLEET.lifeMs) continue
      this.#gateways.delete(id)
      interrupted ||= report.routes.some(({ inFlight }): boolean => inFlight > 0)
    }
    if (interrupted) this.#routes.resume(nowMs)
    this.#nowMs = nowMs
    const reports = [...this.#gateways.values()].map(({ report }): Report => report)
    const heardMs = Math.min(...reports.map(({ stampMs }): number => stampMs))
    this.#routes.startTick(reports, elapsedMs, nowMs)

    const bottlenecks = [...this.#grouping.bottlenecks.values()]
    const calm =
      mode !== 'partitioned' &&
      bottlenecks.every(({ state, pressure }): boolean => state.name === 'open' || !pressure.throttled)
    const lateRank = Math.min(...bottlenecks.map((each): number => each.lateRank(heardMs)))
    const workers = sum(bottlenecks, ({ reading }): number => reading.estimatedWorkers)
    const unloadedMs =
      sum(bottlenecks, ({ reading }): number => reading.estimatedWorkers * reading.unloadedMs) / workers || 0
    const tick = { ...setting, calm, lateRank, unloadedMs, nowMs, elapsedMs, heardMs, gateways: reports.length }
    for (const bottleneck of this.#grouping.bottlenecks.values())
      bottleneck.update(pressureOn(bottleneck, reports, bounds, mode), tick)
    this.#grouping.regroup(tick)
    this.#routes.endTick()
    return this.#grants(reports, bounds)
  }

  #grants(reports: readonly Report[], bounds: Bounds): Map<string, Grant> {
    const { first } = this.#grouping
    const bottlenecks = [...new Set([first, ...this.#grouping.bottlenecks.values()])]
    const granted = bottlenecks.map((bottleneck): BottleneckGrant[] => grantsFor(bottleneck, reports, bounds))
    const wanted = reports.map(
      ({ bottlenecks, slotless }): Demand => [
        { standing: 0, slots: slotless },
        ...bottlenecks.flatMap(({ demand }): Demand => demand),
      ],
    )
    const maxShares = sharesOf(bounds.max, wanted)
    const usage = heaviest(this.#usage)
    this.#usage = []
    return new Map(
      [...this.#gateways].map(([id, gateway], index): [string, Grant] => {
        const routes = [...gateway.routes].map(([key, rank]): Grant['routes'][number] => {
          const route = this.#routes.countedAs(key, rank)
          const bottleneck = this.#grouping.of(route)
          return {
            key,
            bottleneck: bottleneck.id,
            unloadedMs: route.baseline.meanMs,
            lateMs: route.baseline.lateMs,
            faulty: route.faulty,
            undecided: route.evidence.isLikelyOutside || bottleneck.allowance.isFor(route),
            promising: route.evidence.isLikelyOutside || bottleneck.allowance.covers(route),
          }
        })
        gateway.routes.clear()
        return [
          id,
          {
            stampMs: this.#nowMs,
            gateways: reports.length,
            bottlenecks: granted.map((each): BottleneckGrant => each[index] as BottleneckGrant),
            routes,
            maxShare: maxShares[index] as Share,
            changes: gateway.changes.splice(0),
            usage: usage.flatMap(({ gateway: from, ...each }): CallerUsage[] => (from === id ? [] : [each])),
          },
        ]
      }),
    )
  }
}

function grantsFor(bottleneck: Bottleneck, reports: readonly Report[], { min }: Bounds): BottleneckGrant[] {
  const { id, state, capacity, reading, delivering, deliveredPerMs } = bottleneck
  const { inflation, unloadedMs, delayMs = (inflation - 1) * unloadedMs } = reading
  const limit = Math.max(min, bottleneck.limit)
  const common = { id, state: state.name, full: capacity?.probed === true, delivering, limit, unloadedMs, delayMs }
  return sharesOf(Math.max(min, limit * (1 - (capacity?.borrowedShare ?? 0))), demandsOn(id, reports)).map(
    (share): BottleneckGrant => ({ ...common, share, capacityPerMs: (deliveredPerMs * share.slots) / limit }),
  )
}

/** What a gateway follows before anything has been planned. */
export function firstGrant(stampMs: number): Grant {
  const limit = PACING.firstLimit
  const share = { slots: limit, cutoff: Infinity }
  return {
    stampMs,
    gateways: 1,
    bottlenecks: [
      {
        id: 1,
        state: 'open',
        full: false,
        delivering: false,
        limit,
        share,
        unloadedMs: 0,
        delayMs: 0,
        capacityPerMs: 0,
      },
    ],
    routes: [],
    maxShare: { slots: Infinity, cutoff: Infinity },
    changes: [],
    usage: [],
  }
}
