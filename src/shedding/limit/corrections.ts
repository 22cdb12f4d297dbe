// What the search for a limit finds out about the routes. In calm they learn by themselves.
import { clamp, sum } from '../average.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, LIMIT } from '../tuning.ts'
import type { ProbeResult } from './probe.ts'

/** Takes a probe's calls as unqueued. After a change, the routes that it did not sample have changed alike. */
export function learnFromProbe(result: ProbeResult, routes: ReadonlySet<RouteStats>, nowMs: number): void {
  const { answers, inflation, confirms } = result
  // A baseline that is left too low passes for a queue, and keeps the limit low. So a fall needs more to count than a rise.
  const changed = !confirms && (inflation > LIMIT.agreement || LIMIT.gain * inflation < 1)
  const guessed = [...routes].filter(({ inCrowd, baseline }): boolean => inCrowd && baseline.known && !baseline.trusted)
  for (const path of changed ? byPath(routes) : []) shiftBaselines(path, changeOf(path, result))
  lowerGuesses(guessed, nowMs)
  for (const route of routes) {
    const { baseline, probed } = route
    const answered = probed?.answered ?? 0
    route.leaveProbe()
    if (changed && baseline.known) route.resume(nowMs)
    if (confirms && raiseIfStillLate(route, nowMs)) continue
    if (!probed || answered === 0 || probed.ended < BASELINE.endedShare * probed.sent) continue
    // What was known counts for little after a surprise, and never so much that a probe cannot correct it.
    baseline.weight = Math.min(baseline.weight, BASELINE.batchCalls / 2 + (confirms ? 4 * answers : 0))
    baseline.blend(probed, probed.spentMs(nowMs, nowMs) / answered, nowMs)
    // A few calls can miss a fault by chance. More 503s than usual may come from a cut that was not deep enough.
    const rejected = (probed.rejected + LIMIT.failures * route.usualRejected) / (probed.ended + LIMIT.failures)
    route.usualRejected = Math.min(rejected, route.usualRejected)
  }
}

type Change = Pick<ProbeResult, 'inflation' | 'delayMs'>

/** One path may have changed and another not, so each goes by its own calls if the probe had enough of them. */
function changeOf(path: readonly RouteStats[], result: ProbeResult): Change {
  const timed = path.filter((route): boolean => result.latenciesMs.has(route))
  const total = (measure: (route: RouteStats) => number): number =>
    sum(timed, (route): number => (route.probed?.answered ?? 0) * measure(route))
  const answers = total((): number => 1)
  if (answers < BASELINE.batchCalls / 2) return result
  const unloadedMs = total(({ baseline }): number => baseline.meanMs)
  const spentMs = total((route): number => result.latenciesMs.get(route) ?? 0)
  return { inflation: spentMs / unloadedMs, delayMs: (spentMs - unloadedMs) / answers }
}

/** Work may have grown in proportion or by a fixed time, so each baseline moves by the lesser. */
function shiftBaselines(routes: readonly RouteStats[], { inflation, delayMs }: Change): void {
  for (const { baseline, pace } of routes.filter((route): boolean => route.baseline.known)) {
    const scaledMs = (inflation - 1) * baseline.meanMs
    baseline.meanMs += Math.abs(scaledMs) < Math.abs(delayMs) ? scaledMs : delayMs
    baseline.weight = 1
    pace.usualPerMs = 0
  }
}

/** A probe has a call or two for each route of a crowd. Together they show how much of the queue its guesses hold. */
function lowerGuesses(routes: readonly RouteStats[], nowMs: number): void {
  const answersOf = ({ probed }: RouteStats): number => probed?.answered ?? 0
  const timed = routes.filter((route): boolean => answersOf(route) > 0)
  if (sum(timed, answersOf) < BASELINE.batchCalls) return
  const spentMs = sum(timed, ({ probed }): number => probed?.spentMs(nowMs, nowMs) ?? 0)
  const guessedMs = sum(timed, (route): number => answersOf(route) * route.baseline.meanMs)
  // The few calls may have been cache hits.
  for (const { baseline } of routes) baseline.meanMs *= clamp(spentMs / guessedMs, 1 / 4, 1)
}

/**
 * A route whose calls are still late once the queue has gone has itself turned slow. A low class may send none during a
 * probe, and its old baseline would hide the workers that it takes. Returns whether the baseline was raised.
 */
function raiseIfStillLate(route: RouteStats, nowMs: number): boolean {
  if (!route.lags(1)) return false
  Object.assign(route.baseline, { meanMs: route.latestMs, weight: 1 })
  route.resume(nowMs)
  return true
}

/**
 * A cut leaves slots only for the higher classes. If the baseline of a lower one stayed too low, the limit would sink
 * with each probe. So it follows the rest of its path, unless its own calls have been quicker than that.
 */
export function raiseUnprobed(
  { latenciesMs }: ProbeResult,
  routes: Iterable<RouteStats>,
  before: ThroughputWindow,
): void {
  const beforeMs = before.latenciesMs
  for (const path of byPath(routes)) {
    const pathMs = Math.min(...path.map((route): number => (latenciesMs.has(route) ? route.baseline.meanMs : Infinity)))
    for (const route of path)
      if (LIMIT.inflated * route.baseline.meanMs < pathMs && (beforeMs.get(route) ?? 0) > pathMs)
        route.baseline.meanMs = pathMs
  }
}

/**
 * A route has turned slow with nothing held back. The other classes of its path show that later, and until then their
 * baselines would pass for a queue. So each follows it, if its own latency is nearer by ratio to the new baseline.
 */
export function slowOtherClasses({ path, baseline: { meanMs } }: RouteStats, routes: Iterable<RouteStats>): void {
  for (const { baseline, latestMs } of [...routes].filter((route): boolean => route.path === path)) {
    if (!(LIMIT.slowdown * baseline.meanMs < meanMs && latestMs > Math.sqrt(baseline.meanMs * meanMs))) continue
    // It is borrowed, so the class's own calls soon outweigh it.
    baseline.meanMs = meanMs
    baseline.weight = Math.min(baseline.weight, BASELINE.batchCalls)
  }
}

/** A cache that goes cold takes the spread down with its hits. The old one would pass off any queue as chance. */
export function narrowSpreads(routes: Iterable<RouteStats>, before: ThroughputWindow): void {
  // A queue evens calls out too, so no route stops counting as cached by this alone.
  const most = Math.max(BASELINE.cachedSpread, before.spread || Infinity)
  for (const { baseline } of routes) baseline.spread = Math.min(baseline.spread, most)
}

/** Takes a window's 503s as usual, since a probe did not stop them. */
export function acceptRejections(routes: Iterable<RouteStats>, before: ThroughputWindow): void {
  for (const route of routes) {
    const counts = before.countsOf(route)
    if (counts?.answered) route.usualRejected = Math.max(route.usualRejected, counts.rejected / counts.ended)
  }
}

/** Takes a window's calls as unqueued. Little's law gives their latency, slow calls that are still running included. */
export function raiseBaselines(routes: Iterable<RouteStats>, window: ThroughputWindow, nowMs: number): void {
  // While a cache's misses are all still running, only their time in flight shows how uneven the calls are.
  const hidden = window.mayBeHits ? window.count('slotMs') / window.count('answeredMs') - 1 : 0
  const spread = Math.max(window.spread || 0, hidden)
  for (const route of routes) {
    const counts = window.countsOf(route)
    // The very first answers of a flood are few beside its calls in flight, whatever their latency.
    const least = route.baseline.known ? 1 : BASELINE.batchCalls / 2
    if (!counts || counts.answered < least || route.baseline.firm) continue
    route.baseline.restart(counts.slotMs / counts.answered, spread, nowMs)
  }
}
