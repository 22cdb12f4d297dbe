// Routes behind one queue are delayed by the same number of milliseconds, and others not at all. This runs a sequential
// test between the two for each route. Evidence is in log odds that the route is outside the queue.
import { clamp, sum } from '../average.ts'
import type { Baseline } from '../measure/baseline.ts'
import { excessLateOf } from '../measure/reading.ts'
import { byPath, RARE, type RouteStats } from '../measure/route-stats.ts'
import { type Answers, NO_ANSWERS } from '../measure/sample.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, GROUPING } from '../tuning.ts'
import { queueDelayMs } from './queue-delay.ts'

/** One route's calls in a window, and the baseline to compare them with. */
interface Calls extends Answers {
  readonly route: RouteStats
  readonly baseline: Baseline
  readonly slotMs: number
}

interface Path {
  readonly classes: readonly Calls[]
  readonly rare: boolean
  readonly evidence: number
  /** Whether earlier windows have shown it to be behind the queue. */
  readonly wasBehind: boolean
}

export function weighPromptness(routes: ReadonlySet<RouteStats>, window: ThroughputWindow): void {
  const delayMs = queueDelayMs(routes, window)
  const paths = byPath(routes).map((path): Path => pathOf(path, window, delayMs))
  const behind = paths.filter(isBehind)
  const widespread = behind.some(({ rare }): boolean => rare)
  // Most paths of a large API have too few calls to show anything alone. In slow ones the delay would be lost.
  const isPeer = ({ wasBehind, classes }: Path): boolean =>
    !widespread && !wasBehind && classes.every(({ baseline }): boolean => baseline.meanMs < delayMs)
  const together = evidenceOf(
    paths.filter(isPeer).flatMap(({ classes }): readonly Calls[] => classes),
    delayMs,
  )
  // Of many paths behind a queue, some look prompt by chance.
  const doubt = widespread ? GROUPING.maxDoubt : clamp(Math.sqrt(behind.length), 1, GROUPING.maxDoubt)
  const add = (total: number, evidence: number): number =>
    Math.max(0, total + Math.min(GROUPING.spanEvidence, evidence > 0 ? evidence / doubt : evidence))
  for (const path of paths) {
    const peers = isPeer(path) && !isBehind(path) ? together : -Infinity
    // A limit shortens the queue until it is lost in slow calls. Only prompt calls take back what a longer one showed.
    const delayed = Math.min(clamp(delayEvidenceOf(path.classes, delayMs), 0, GROUPING.spanEvidence), -path.evidence)
    for (const calls of path.classes) {
      const { evidence } = calls.route
      evidence.alone = add(evidence.alone, loneEvidence(calls, path, delayMs))
      evidence.outside = Math.max(evidence.alone, add(evidence.outside, sharedEvidence(calls, path, peers, delayMs)))
      evidence.behind = clamp(evidence.behind + delayed, 0, GROUPING.releaseEvidence)
    }
  }
}

function isBehind({ wasBehind, evidence }: Path): boolean {
  return wasBehind || evidence < -GROUPING.behindEvidence
}

function pathOf(routes: readonly RouteStats[], window: ThroughputWindow, delayMs: number): Path {
  const surest = routes.reduce((a, b): RouteStats => (b.baseline.weight > a.baseline.weight ? b : a))
  const classes = routes.map(
    (route): Calls => ({
      slotMs: 0,
      ...(window.countsOf(route) ?? NO_ANSWERS),
      route,
      baseline: (route.baseline.trusted ? route : surest).baseline,
    }),
  )
  const wasBehind = routes.some(({ evidence }): boolean => evidence.isBehind)
  return { classes, rare: surest.key === RARE, evidence: evidenceOf(classes, delayMs), wasBehind }
}

/** A class that is being shed has few calls, so its path and its peers speak for it, unless its own are delayed. */
function sharedEvidence(calls: Calls, path: Path, peers: number, delayMs: number): number {
  // Of four classes, one often has a few more late calls by chance. It would be left behind with none to speak for it.
  const own =
    path.classes.length > 1 ? evidenceOf([calls], delayMs, Math.sqrt(1 + calls.route.inFlight)) : path.evidence
  if (own < -GROUPING.spanEvidence) return own
  // The rare routes are other ones from moment to moment, so by themselves they can turn quicker with no cause.
  return Math.max(path.rare ? Math.min(0, own) : path.evidence, peers)
}

/** A class is rarely prompt while the rest of its path is not. More likely it was lucky, or its baseline holds the queue. */
function loneEvidence(calls: Calls, path: Path, delayMs: number): number {
  const { baseline } = path.classes.reduce(
    (least, each): Calls => (each.baseline.trusted && each.baseline.meanMs < least.baseline.meanMs ? each : least),
    calls,
  )
  // The first answers of a class that has just been let in are its quick ones, so its running calls count too.
  const answeredMs = calls.answered > 0 ? Math.max(calls.slotMs, calls.answeredMs) : 0
  const evidence = evidenceOf([{ ...calls, answeredMs, baseline }], delayMs)
  return evidence > GROUPING.behindEvidence && !path.rare ? evidence / GROUPING.maxDoubt : Math.min(0, evidence)
}

/** A guessed baseline may hold the queue itself, and a trusted one may be too high by chance. */
function evidenceOf(all: readonly Calls[], delayMs: number, mostLate = 1): number {
  if (sum(all, ({ route }): number => excessLateOf(route)) > mostLate) return -Infinity
  const timed = all.filter(({ baseline }): boolean => baseline.known)
  return logOdds(timed, unloadedMsOf(timed, -1), delayMs)
}

/** That they are behind the queue. Here the doubts run the other way, since a guess assumes that they are. */
function delayEvidenceOf(all: readonly Calls[], delayMs: number): number {
  const trusted = all.filter(({ baseline }): boolean => baseline.trusted)
  // The queue explains no more than its own delay. The rest is a long tail, or a baseline that missed one.
  return -logOdds(trusted, GROUPING.drift * unloadedMsOf(trusted, 1), delayMs, delayMs)
}

/** What the trusted baselines say that their calls take in all, with no queue, plus this many standard errors. */
function unloadedMsOf(all: readonly Calls[], errors: number): number {
  const trusted = all.filter(({ baseline }): boolean => baseline.trusted)
  const errorMs = Math.sqrt(sum(trusted, ({ answered, baseline }): number => (answered * baseline.errorMs) ** 2))
  return sum(trusted, ({ answered, baseline }): number => answered * baseline.meanMs) + errors * errorMs
}

function logOdds(timed: readonly Calls[], unloadedMs: number, delayMs: number, mostMs = Infinity): number {
  // A cache hit may pass the queue by, and the spread tells about how many calls there are to each miss.
  const count = sum(
    timed,
    ({ answered, baseline }): number => answered / Math.max(BASELINE.cachedSpread, baseline.spread),
  )
  if (count === 0 || delayMs < GROUPING.minDelayMs) return 0
  const ownMs = clamp((sum(timed, ({ answeredMs }): number => answeredMs) - unloadedMs) / count, 0, mostMs)
  const ownVariance = sum(timed, ({ answered, baseline }): number => answered * baseline.variance)
  // The queue's own length varies, and calls of one span see much the same.
  const queueVariance = (delayMs / 2.5) ** 2 / Math.min(4, count)
  const driftMs = ((GROUPING.drift - 1) * unloadedMs) / count
  const variance = ownVariance / count ** 2 + queueVariance + driftMs ** 2
  return (delayMs * (0.45 * delayMs - ownMs)) / variance
}
