import { smoothing } from '../average.ts'
import type { Change } from '../fleet/messages.ts'
import type { Placement } from '../measure/fleet-routes.ts'
import type { Tick } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { CALLS, GROUPING, LIMIT, PACING } from '../tuning.ts'
import { Bottleneck, type Owner, type State } from './bottleneck.ts'
import { Pacer } from './pacer.ts'
import type { ProbeResult } from './probe.ts'
import { silentAmong, weighPromptness } from './promptness.ts'
import { delayOf, fellWithCut, isLong, mayShareQueue } from './shared-queue.ts'

/** Decides which routes are limited together. They are, until their latency shows that they do not share a queue. */
export class Grouping implements Owner, Placement {
  readonly bottlenecks = new Map<number, Bottleneck>()
  readonly changed: (change: Change) => void
  readonly #placed = new Map<RouteStats, Bottleneck>()
  /** For a bottleneck that is being probed, the others that were delayed alike before the cut, and by how much. */
  readonly #rivals = new WeakMap<Bottleneck, [Bottleneck, number][]>()
  /** Those whose delay fell with its last cut. Once may be chance. */
  readonly #fallen = new WeakMap<Bottleneck, Bottleneck[]>()
  #nextId = 1

  constructor(onChange: (change: Change) => void) {
    this.changed = onChange
  }

  /** Where new routes go: with a bottleneck that holds requests back, since they may be behind it. */
  get first(): Bottleneck {
    const all = [...this.bottlenecks.values()]
    const busy = all.findLast(
      ({ state, pressure }): boolean => state.name !== 'open' && state.name !== 'stalled' && pressure.throttled,
    )
    return busy ?? this.#open(false) ?? all[0] ?? this.add()
  }

  add(state: State = { name: 'open', pacer: new Pacer(PACING.spareSlots) }, id = this.#nextId): Bottleneck {
    const bottleneck = new Bottleneck(id, state, this)
    this.#nextId = Math.max(this.#nextId, id + 1)
    this.bottlenecks.set(id, bottleneck)
    return bottleneck
  }

  of(route: RouteStats): Bottleneck {
    return this.#placed.get(route) ?? this.move(route, this.first)
  }

  move(route: RouteStats, to: Bottleneck): Bottleneck {
    this.remove(route)
    this.#placed.set(route, to)
    to.routes.add(route)
    route.promptness = 0
    route.probed = undefined
    if (to.state.name === 'open') to.state.pacer.makeRoom(route.inFlight + 2 * route.estimatedWorkers)
    return to
  }

  promote(route: RouteStats, rare: RouteStats): void {
    this.move(route, this.of(rare))
  }

  remove(route: RouteStats): void {
    this.#placed.get(route)?.routes.delete(route)
    this.#placed.delete(route)
  }

  /** Call it after the bottlenecks have been updated. */
  regroup(tick: Tick): void {
    const { elapsedMs, nowMs } = tick
    const all = [...this.bottlenecks.values()]
    const calm = all.every(({ reading, state }): boolean => reading.onTime && state.name === 'open')
    const [fading, rising] = [smoothing(elapsedMs, LIMIT.memoryMs), calm ? smoothing(elapsedMs, CALLS.longMs) : 0]
    for (const route of this.#placed.keys()) {
      const excess = route.inFlight - route.harmlessInFlight
      route.harmlessInFlight += excess * (excess > 0 ? rising : fading)
    }
    for (const bottleneck of all) {
      this.#watchRivals(bottleneck, nowMs)
      this.#split(bottleneck, tick)
      if (bottleneck.troubledMs < nowMs) this.#settle(bottleneck, nowMs)
    }
    for (const { id, routes } of all) if (routes.size === 0 && this.bottlenecks.size > 1) this.bottlenecks.delete(id)
  }

  regroupAfterProbe(bottleneck: Bottleneck, result: ProbeResult, nowMs: number): boolean {
    const { confirms, fell, delayMs } = result
    const suspects = confirms
      ? []
      : this.#others(bottleneck).filter((other): boolean => mayShareQueue(delayMs, other, 4))
    // With another queue about, the prompt routes may be this one's own, and the delayed ones the strangers.
    if (suspects.length === 0) weighPromptness(bottleneck.routes, ({ probed }): RouteStats['probed'] => probed)
    if (confirms) {
      const fallen = (this.#rivals.get(bottleneck) ?? []).flatMap(([other, beforeMs]): Bottleneck[] =>
        fellWithCut(other, beforeMs) ? [other] : [],
      )
      const rivals = fallen.filter((other): boolean => this.#fallen.get(bottleneck)?.includes(other) === true)
      this.#fallen.set(bottleneck, fallen)
      for (const rival of rivals) this.#merge(rival.routes, bottleneck, nowMs)
      return rivals.length > 0
    }
    const distance = (other: Bottleneck): number => Math.abs(Math.log(delayOf(other) / delayMs))
    const [cause] = suspects.sort((a, b): number => distance(a) - distance(b))
    if (fell || !cause || delayMs < GROUPING.minDelayMs) return false

    // The cut did not help, so the delay is the other's doing.
    const sampled = [...bottleneck.routes].filter(({ probed }): boolean => (probed?.answered ?? 0) > 0)
    const delayed = sampled.filter(
      ({ probed, baseline }): boolean =>
        probed !== undefined && probed.answeredMs / probed.answered > baseline.meanMs + delayMs / 2,
    )
    this.#merge(delayed.length === sampled.length ? bottleneck.routes : delayed, cause, nowMs)
    if (bottleneck.routes.size > 0) bottleneck.suspect('split', nowMs)
    return true
  }

  #others(bottleneck: Bottleneck): Bottleneck[] {
    return [...this.bottlenecks.values()].filter((other): boolean => other !== bottleneck)
  }

  /** The oldest open bottleneck that holds long routes, or quick ones. */
  #open(long: boolean, except?: Bottleneck): Bottleneck | undefined {
    const open = [...this.bottlenecks.values()].filter(
      (each): boolean => each !== except && each.state.name === 'open' && isLong(each) === long,
    )
    return (
      open.find(({ reading }): boolean => reading.onTime) ??
      open.find(({ reading }): boolean => reading.delayMs !== undefined)
    )
  }

  #addIfRoom(): Bottleneck | undefined {
    return this.bottlenecks.size < GROUPING.maxBottlenecks ? this.add() : undefined
  }

  #merge(routes: Iterable<RouteStats>, into: Bottleneck, nowMs: number): void {
    for (const route of routes) this.move(route, into)
    into.suspect('merged', nowMs)
  }

  /** In calm, long routes are kept from quick ones, whose surge they would hide. Nothing else is kept apart. */
  #settle(bottleneck: Bottleneck, nowMs: number): void {
    const long = isLong(bottleneck)
    const home = nowMs - bottleneck.troubledMs > GROUPING.calmMs ? this.#open(long) : bottleneck
    for (const route of bottleneck.routes) {
      const misplaced = route.baseline.known && route.isLong !== long
      const to = misplaced ? (this.#open(route.isLong, bottleneck) ?? this.#addIfRoom()) : home
      if (to && to !== bottleneck) this.move(route, to)
    }
  }

  #watchRivals(bottleneck: Bottleneck, nowMs: number): void {
    const { name } = bottleneck.state
    if (name !== 'probing') this.#rivals.delete(bottleneck)
    if (name !== 'suspected' && (name !== 'probing' || this.#rivals.has(bottleneck))) return
    const rivals = this.#others(bottleneck).filter((other): boolean => mayShareQueue(delayOf(bottleneck), other, 2))
    if (name === 'probing') {
      const steady = rivals.filter(({ state }): boolean => state.name === 'open' || state.name === 'limited')
      this.#rivals.set(
        bottleneck,
        steady.map((other): [Bottleneck, number] => [other, delayOf(other)]),
      )
    } else if (!(bottleneck.throughputRatio > LIMIT.inflated)) {
      // Its own load has not grown. Limited alone, it would be starved by the routes that fill the queue.
      for (const { state, routes } of rivals) if (state.name === 'open') this.#merge(routes, bottleneck, nowMs)
    }
  }

  #split(bottleneck: Bottleneck, { nowMs, gateways }: Tick): void {
    const { routes } = bottleneck
    const { size } = routes
    const silent = silentAmong(routes, gateways)
    const apart = silent.length > 0 && this.#addIfRoom()
    if (apart) for (const route of silent) this.move(route, apart)
    for (const route of routes) {
      const to =
        route.promptness >= GROUPING.releaseEvidence && (this.#open(route.isLong, bottleneck) ?? this.#addIfRoom())
      if (to) this.move(route, to)
    }
    if (routes.size < size) bottleneck.split(nowMs)
  }
}
