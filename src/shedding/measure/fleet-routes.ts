import { smoothing } from '../average.ts'
import type { Report, RouteReport } from '../fleet/messages.ts'
import { BASELINE, ROUTES } from '../tuning.ts'
import { RARE, RouteStats } from './route-stats.ts'
import { Sample } from './sample.ts'

/** Tells the leader's routes where they stand. */
export interface Placement {
  /** Puts a new route in this bottleneck, if it still exists. */
  place(route: RouteStats, id?: number): void
  /** A route is now counted by itself, and no longer with the rare ones. */
  promote(route: RouteStats, rare: RouteStats): void
  remove(route: RouteStats): void
}

/**
 * The routes of all gateways' reports. One that appears in a crowd is counted with the other rare routes of its class
 * until it has had a batch of calls: a hundred routes with one call each show no queue, but together they do.
 */
export class FleetRoutes {
  readonly #routes = new Map<string, RouteStats>()
  readonly #rare = new Map<number, RouteStats>()
  readonly #placement: Placement
  /** How many routes have appeared lately. */
  #added = 0
  #addedMs = 0

  constructor(placement: Placement) {
    this.#placement = placement
  }

  /** The route whose bottleneck and baseline stand for this one. */
  countedAs(key: string, rank: number, stampMs = Infinity): RouteStats {
    const route = this.#routes.get(key)
    return route && route.commonSinceMs < Infinity && stampMs >= route.commonSinceMs ? route : this.#rareOf(rank)
  }

  take({ routes, stampMs }: Report, nowMs: number): void {
    for (const report of routes) {
      const { key, rank, cohorts } = report
      // Each gateway's routes are bounded, but they need not be the same ones.
      if (!this.#routes.has(key) && this.#routes.size < 4 * ROUTES.max) this.#add(report, stampMs, nowMs)
      const route = this.#routes.get(key)
      if (route) route.reportedMs = nowMs
      for (const cohort of cohorts) {
        const counted = this.countedAs(key, rank, cohort.stampMs)
        counted.count(cohort)
        counted.sample(cohort)
        if (route !== counted) route?.sample(cohort)
      }
    }
  }

  /** Brings every route up to date with the gateways' latest reports. */
  startTick(reports: readonly Report[], elapsedMs: number, nowMs: number): void {
    for (const route of this.#routes.values()) {
      if (route.commonSinceMs === Infinity && route.hasFullBatch) {
        route.commonSinceMs = nowMs
        this.#placement.promote(route, this.#rareOf(route.rank))
      }
      const keptMs = Math.min(ROUTES.maxKeptMs, (BASELINE.batchCalls + route.sent) * ROUTES.keptMsPerCall)
      if (nowMs - route.reportedMs < keptMs) continue
      this.#routes.delete(route.key)
      this.#placement.remove(route)
    }
    for (const route of this.#counted()) {
      route.inFlight = route.late = 0
      route.closeTick(elapsedMs, nowMs)
    }
    for (const report of reports) {
      for (const { key, rank, streams, inFlight, late } of report.routes) {
        const route = this.countedAs(key, rank)
        route.inFlight += inFlight
        route.late += late
        route.streams ||= streams
      }
    }
  }

  resume(nowMs: number): void {
    for (const route of [...this.#rare.values(), ...this.#routes.values()]) route.resume(nowMs)
  }

  endTick(): void {
    for (const route of this.#counted()) if (route.news.sent + route.news.ended > 0) route.news = new Sample(0)
  }

  #add({ key, rank, bottleneck, unloadedMs, cohorts }: RouteReport, stampMs: number, nowMs: number): void {
    const route = new RouteStats(key, rank, cohorts.find(({ sent }): boolean => sent > 0)?.stampMs ?? stampMs)
    this.#routes.set(key, route)
    if (unloadedMs > 0) Object.assign(route.baseline, { meanMs: unloadedMs, weight: BASELINE.batchCalls })
    this.#added = 1 + this.#added * (1 - smoothing(nowMs - this.#addedMs, ROUTES.keptMsPerCall))
    this.#addedMs = nowMs
    route.inCrowd = this.#added > ROUTES.crowd && unloadedMs === 0
    if (route.inCrowd) return
    route.commonSinceMs = 0
    this.#placement.place(route, bottleneck)
  }

  #counted(): RouteStats[] {
    return [...this.#rare.values(), ...this.#routes.values()].filter(
      ({ commonSinceMs }): boolean => commonSinceMs < Infinity,
    )
  }

  #rareOf(rank: number): RouteStats {
    let rare = this.#rare.get(rank)
    if (!rare) {
      rare = Object.assign(new RouteStats(RARE, rank, 0), { commonSinceMs: 0, inCrowd: true })
      this.#rare.set(rank, rare)
      this.#placement.place(rare)
    }
    return rare
  }
}
