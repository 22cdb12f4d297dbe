import { PRIORITIES } from '../../policy/priority.ts'
import { clamp, sum } from '../average.ts'
import { FLEET, LIMIT, PACING, TICK_MS } from '../tuning.ts'
import type { Queueing, RouteStats } from './route-stats.ts'
import { isRising, type Trend } from './trend.ts'

/** How hard requests press on a limit. */
export interface Pressure {
  /** Whether the fleet wants more slots than the limit gives. */
  readonly throttled: boolean
  /** The ranks of the classes that are waiting. */
  readonly waiting: readonly number[]
  /** The rank of the highest waiting class that needs a larger limit, or Infinity. */
  readonly heldRank: number
  /** What the requests that have been held back would add to the service's queue, at the gateway with the most. */
  readonly backlogMs: number
}

/** How the routes of one bottleneck stand in this tick. */
export interface Reading extends Queueing {
  readonly inFlight: number
  /** Answers a millisecond × their baselines. Under saturation, the number of workers, whatever the mix of routes. */
  readonly estimatedWorkers: number
  readonly answersPerMs: number
  /** The baseline of the typical call in flight, and its spread. A few slow calls fill more slots than many fast ones. */
  readonly unloadedMs: number
  readonly spread: number
  /** The latest answers' latency as a multiple of their baselines. */
  readonly inflation: number
}

export function readingOf(routes: Iterable<RouteStats>): Reading {
  const all = [...routes]
  const known = all.filter(({ baseline }): boolean => baseline.known)
  const trusted = known.filter(({ baseline }): boolean => baseline.trusted)
  // The calls in flight count for little, but enough to speak when nothing is answered.
  const weightOf = (route: RouteStats): number => route.estimatedWorkers + 1e-3 * route.inFlight
  const typical = (field: 'meanMs' | 'spread'): number =>
    sum(known, (route): number => weightOf(route) * route.baseline[field]) / sum(known, weightOf) || 0
  const estimatedWorkers = sum(known, (route): number => route.estimatedWorkers)
  const trends = all.flatMap(({ bystander, pace }): Trend[] => (bystander ? [] : [pace.trend]))
  return {
    inFlight: sum(all, ({ inFlight }): number => inFlight),
    onTime: isOnTime(known),
    rising: all.some(({ pace }): boolean => pace.rose) || isRising(trends),
    estimatedWorkers,
    answersPerMs: sum(all, ({ answers }): number => answers.perMs),
    unloadedMs: typical('meanMs'),
    spread: typical('spread'),
    inflation: clamp(sum(known, ({ answeredMs }): number => answeredMs.perMs) / estimatedWorkers || 1, 1, 100),
    delayMs: delayOf(known, trusted),
    // Only a guessed baseline needs these.
    get leastDelayMs(): number {
      return delayOf(known, known) ?? 0
    },
    get delayErrorMs(): number {
      return delayErrorOf(trusted)
    },
  }
}

/** A fleet's reports come in lumps, so a shorter span says little. */
export function shortestSpanMs(gateways: number): number {
  return gateways > 1 ? 3 * FLEET.exchangeMs : 2 * TICK_MS
}

/** How many calls it takes to know their mean latency, or their rate, within about a tenth. */
export function callsToMeasure({ spread }: Reading): number {
  return LIMIT.calls + LIMIT.callsPerVariance * clamp(spread, 0.1, 2)
}

/** Whether calls are being answered, and meet no queue. */
export function isPrompt({ onTime, delayMs, inflation }: Reading): boolean {
  return onTime && delayMs !== undefined && inflation < LIMIT.gain
}

export function isOnTime(routes: readonly RouteStats[]): boolean {
  const excess = PRIORITIES.map((): number => 0)
  for (const route of routes) excess[route.rank] = (excess[route.rank] ?? 0) + excessLateOf(route)
  return excess.every((calls): boolean => calls <= 1)
}

/** The wider a route's spread, the more of its calls are late with no queue at all. */
export function excessLateOf({ late, inFlight, baseline }: RouteStats): number {
  return late - inFlight * PACING.lateShare * (1 + Math.min(1.5, baseline.spread))
}

/** Quick routes show it best, so it is a mean by count. */
function delayOf(known: readonly RouteStats[], trusted: readonly RouteStats[]): number | undefined {
  const perMs = sum(trusted, ({ answers }): number => answers.perMs)
  if (!(perMs > 0.02 * sum(known, ({ answers }): number => answers.perMs))) return undefined
  return Math.max(0, sum(trusted, (route): number => route.answeredMs.perMs - route.estimatedWorkers) / perMs)
}

function delayErrorOf(trusted: readonly RouteStats[]): number {
  const variance = ({ recentAnswers, baseline }: RouteStats): number => recentAnswers * baseline.variance
  return Math.sqrt(sum(trusted, variance)) / sum(trusted, ({ recentAnswers }): number => recentAnswers) || 0
}
