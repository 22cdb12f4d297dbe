import type { Change } from '../fleet/messages.ts'
import { Blame } from '../measure/blame.ts'
import { Evidence } from '../measure/evidence.ts'
import type { Placement } from '../measure/fleet-routes.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { Tick } from '../measure/tick.ts'
import { CALLS, GROUPING, LIMIT, PACING } from '../tuning.ts'
import { Bottleneck, type Owner } from './bottleneck.ts'
import { hungAmong } from './hangs.ts'
import { markLong } from './long-routes.ts'
import { Pacer } from './pacer.ts'
import type { ProbeResult } from './probe.ts'
import { delayOf, isHung, isLong, isLongSurge, mayShareQueue } from './shared-queue.ts'
import type { State } from './state.ts'

/** Decides which routes are limited together. They are, until their latency shows that they do not share a queue. */
export class Grouping implements Owner, Placement {
  readonly bottlenecks = new Map<number, Bottleneck>()
  readonly changed: (change: Change) => void
  readonly #placed = new Map<RouteStats, Bottleneck>()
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
    route.evidence = new Evidence()
    route.blame = undefined
    route.leaveProbe()
    if (to.state.name === 'open') to.state.pacer.makeRoom(route.inFlight + 2 * route.estimatedWorkers)
    return to
  }

  place(route: RouteStats, id = 0): void {
    this.move(route, this.bottlenecks.get(id) ?? this.first)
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
    // Polls that arrive during an overload, and take nothing from it, are not to be blamed for its next change.
    const unharmed = all.every(({ withinMargin, troubledMs }): boolean => withinMargin || troubledMs < nowMs)
    markLong([...this.#placed.keys()], (route): number => this.of(route).reading.delayMs ?? 0, nowMs)
    for (const [route, { troubledMs }] of this.#placed)
      if (unharmed && troubledMs < nowMs) route.countHarmless(elapsedMs)
    for (const bottleneck of all) {
      this.#restrainHogs(bottleneck, nowMs)
      this.#gather(bottleneck, nowMs)
      const { size } = bottleneck.routes
      this.#split(bottleneck, tick)
      this.#settle(bottleneck, nowMs)
      if (bottleneck.routes.size > 0 && bottleneck.routes.size < size) bottleneck.split()
    }
    for (const { id, routes } of all) if (routes.size === 0 && this.bottlenecks.size > 1) this.bottlenecks.delete(id)
  }

  regroupAfterProbe(bottleneck: Bottleneck, result: ProbeResult, tick: Tick): boolean {
    if (this.#setHungApart(bottleneck, tick)) {
      bottleneck.split()
      return true
    }
    const { latency, delayMs, inflation } = result
    // A busy machine adds a shorter delay to every bottleneck alike.
    const delayed = inflation > LIMIT.inflated && delayMs >= CALLS.minLateMs
    const distance = (other: Bottleneck): number => Math.abs(Math.log(delayOf(other) / delayMs))
    const [cause] = delayed
      ? this.#sharing(bottleneck, delayMs, 4).sort((a, b): number => distance(a) - distance(b))
      : []
    if (!cause || latency !== 'held') return false

    // The cut did not help, so the delay is the other's doing.
    this.#merge(bottleneck.routes, cause)
    return true
  }

  hasLongSurge(beside: Bottleneck): boolean {
    return [...this.bottlenecks.values()].some((other): boolean => other !== beside && isLongSurge(other))
  }

  #sharing(bottleneck: Bottleneck, delayMs: number, mostTimes: number): Bottleneck[] {
    return [...this.bottlenecks.values()].filter(
      (other): boolean => other !== bottleneck && mayShareQueue(bottleneck, delayMs, other, mostTimes),
    )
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

  #merge(routes: Iterable<RouteStats>, into: Bottleneck): void {
    for (const route of [...routes]) {
      this.move(route, into)
      route.blame = new Blame(route.inFlight)
    }
    into.suspect('merged')
  }

  /** In calm, long routes are kept from quick ones, whose surge they would hide. Hung routes stay apart too. */
  #settle(bottleneck: Bottleneck, nowMs: number): void {
    // While nothing is answered, any route looks long.
    if (bottleneck.state.name === 'stalled') return
    const long = isLong(bottleneck)
    const calm = nowMs - bottleneck.troubledMs > GROUPING.calmMs
    const home = calm && !isHung(bottleneck) ? this.#open(long) : bottleneck
    for (const route of bottleneck.routes) {
      if (calm) [route.evidence.behind, route.blame] = [0, undefined]
      else if (route.baseline.known && bottleneck.state.name !== 'open') route.blame ??= new Blame(route.inFlight)
      const to = route.isLong && !route.blame && !long ? (this.#open(true, bottleneck) ?? this.#addIfRoom()) : home
      if (to && to !== bottleneck) this.move(route, to)
    }
  }

  /** A route that may have taken the workers gets no more of them, and joins its victim once that is proven. */
  #restrainHogs(victim: Bottleneck, nowMs: number): void {
    victim.hogs.update(this.#placed, nowMs)
    for (const [route, hog] of victim.hogs.suspects) {
      const home = this.#placed.get(route)
      if (home === victim) route.blame ??= new Blame(route.inFlight)
      else if (home?.state.name !== 'open') continue
      else if (victim.hogs.isProven(hog, nowMs)) this.#merge([route], victim)
      else home.limit = home.state.pacer.holdAt(hog.inFlight)
    }
  }

  /** A quick route shows a shared queue first. Limited alone, it would be starved by the slow ones that fill it. */
  #gather(suspect: Bottleneck, nowMs: number): void {
    const { state, reading, explainedMs } = suspect
    if (isHung(suspect)) return
    // A few workers answer in lumps, so for a latency or so their calls can seem too many by chance.
    const searching = state.name === 'suspected' || state.name === 'stalled'
    if (!searching && nowMs - explainedMs <= reading.unloadedMs) return
    // If it is being answered faster than before, its own load explains the queue.
    if (suspect.throughputRatio > LIMIT.inflated) return
    const lasting =
      state.name === 'suspected' || [...suspect.routes].some(({ pace }): boolean => pace.lateMs > GROUPING.lastingMs)
    for (const other of this.#sharing(suspect, delayOf(suspect), 2))
      if (other.state.name === 'open' && !isHung(other) && (lasting || isLong(other)))
        this.#merge(other.routes, suspect)
  }

  /** Returns whether any route has left. */
  #setHungApart({ routes, state }: Bottleneck, tick: Tick): boolean {
    const hung = hungAmong([...routes], state.name, tick)
    const apart = hung.length > 0 && this.#addIfRoom()
    if (!apart) return false
    for (const route of hung) this.move(Object.assign(route, { hung: true }), apart)
    // The rest may be prompt only because the limit kept these calls from the workers, so theirs must not grow.
    if (state.name !== 'open') apart.suspect('split')
    return true
  }

  #split(bottleneck: Bottleneck, tick: Tick): void {
    const { routes } = bottleneck
    this.#setHungApart(bottleneck, tick)
    // Its baseline can show a delay that is not there, beside which its victims look prompt.
    if ([...routes].some(mayBeSlowFlood))
      for (const { evidence, isLong } of routes) if (!isLong) evidence.outside = evidence.alone = 0
    if (![...routes].some(({ evidence }): boolean => evidence.outside >= GROUPING.releaseEvidence)) return
    // Once some routes are shown to be outside the queue, it takes less to believe it of others.
    for (const route of routes) {
      const to = route.evidence.isLikelyOutside && (this.#open(route.isLong, bottleneck) ?? this.#addIfRoom())
      if (to) this.move(route, to)
    }
  }
}

/** Whether it is long and blamed, and its baseline is a guess or has been left far behind. */
function mayBeSlowFlood(route: RouteStats): boolean {
  return route.isLong && route.blame !== undefined && (!route.baseline.trusted || route.lags(1))
}
