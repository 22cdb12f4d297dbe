import { sum } from '../average.ts'
import { LocalShare } from '../fleet/local-share.ts'
import type { BottleneckGrant, Grant } from '../fleet/messages.ts'
import { shortestSpanMs } from '../measure/reading.ts'
import type { Route } from '../measure/route.ts'
import { RouteTable } from '../measure/route-table.ts'
import { Slots } from './slots.ts'

/** The leader's latest grant as this gateway follows it: each bottleneck's slots, and the routes behind each. */
export class Allotment {
  readonly routes = new RouteTable()
  readonly bottlenecks = new Map<number, Slots>()
  /** Of the policy's maximum. */
  readonly maxShare = new LocalShare()
  grant!: Grant
  /** Where new routes go. */
  first!: Slots

  get queued(): number {
    return sum(this.bottlenecks.values(), ({ queued }): number => queued)
  }

  slotsOf({ bottleneckId }: Route): Slots {
    return this.bottlenecks.get(bottleneckId as number) ?? this.first
  }

  apply(grant: Grant): void {
    const before = new Map(this.bottlenecks)
    const alone = grant.gateways === 1
    this.grant = grant
    this.bottlenecks.clear()
    for (const each of grant.bottlenecks) {
      const slots = before.get(each.id) ?? new Slots(each)
      slots.grant = each
      slots.placedSinceMs = grant.stampMs - shortestSpanMs(grant.gateways)
      // Lending more would leave a queue standing through each routine probe, and the baselines would creep up.
      const lent = each.full && each.state === 'probing' ? 1 : 1 + 2 * Math.sqrt(each.share.slots)
      Object.assign(slots.share, { share: each.share, alone, lent })
      this.bottlenecks.set(each.id, slots)
    }
    Object.assign(this.maxShare, { share: grant.maxShare, alone })
    this.first = this.bottlenecks.get((grant.bottlenecks[0] as BottleneckGrant).id) as Slots

    if ([...before.keys()].some((id): boolean => !this.bottlenecks.has(id))) {
      for (const route of this.routes.byKey.values())
        before.get(route.bottleneckId as number)?.handOver(route, this.slotsOf(route))
    }
    for (const { key, bottleneck, unloadedMs, lateMs, undecided, promising, faulty } of grant.routes) {
      const route = this.routes.byKey.get(key)
      if (!route) continue
      route.unloadedMs = unloadedMs
      route.lateMs = lateMs
      route.placedMs = grant.stampMs
      route.undecided = undecided
      route.promising = promising
      route.faulty = faulty
      this.slotsOf(route).handOver(route, this.bottlenecks.get(bottleneck) ?? this.first)
    }
  }
}
