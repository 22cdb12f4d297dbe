import type { Priority } from '../../src/policy/priority.ts'
import { percentile } from '../harness/statistics.ts'
import type { Request } from './model/clients.ts'
import { groupOf, routeOf, type Scenario } from './scenario.ts'

/** What came of playing a scenario. */
export interface Run {
  readonly requests: readonly Request[]
  /** What comes of the same arrivals when they go straight to the service. */
  withoutGateway(): readonly Request[]
}

/** A figure of the requests sent between two times, and the range that it must be in. */
export interface Check {
  readonly name: string
  readonly min: number
  readonly max: number
  /** Whether a request counts towards the figure. */
  covers(request: Request): boolean
  measure(run: Run): number
}

export interface Checked extends Scenario {
  readonly about: string
  readonly checks: readonly Check[]
}

export type Span = readonly [from: number, to: number]

export interface Only {
  readonly priority?: Priority
  readonly route?: string
  readonly group?: string
}

type Measure = (requests: readonly Request[]) => number

function check(label: string, [from, to]: Span, only: Only, measure: Measure, min: number, max: number): Check {
  const covers = ({ atMs, stream }: Request): boolean =>
    atMs >= from * 1000 &&
    atMs < to * 1000 &&
    (only.priority === undefined || only.priority === stream.priority) &&
    (only.route === undefined || only.route === routeOf(stream)) &&
    (only.group === undefined || only.group === groupOf(stream))
  const name = `${Object.values(only).join(' ') || 'all'} ${label}, ${from.toFixed(0)}–${to.toFixed(0)} s`
  return { name, min, max, covers, measure: ({ requests }): number => measure(requests.filter(covers)) }
}

const isServed = (request: Request): boolean => request.result === 'served'
const isShed = (request: Request): boolean => request.result === 'shed'
const latencyOf = (request: Request): number => request.latencyMs

function percentThat(test: (request: Request) => boolean): Measure {
  return (requests): number => (100 * requests.filter(test).length) / requests.length
}

export function served(span: Span, only: Only, min: number, max = Infinity): Check {
  return check('% served', span, only, percentThat(isServed), min, max)
}

export function shedAtMost(span: Span, only: Only, max: number): Check {
  return check('% shed', span, only, percentThat(isShed), -Infinity, max)
}

export function wouldShed(span: Span, only: Only, min: number, max: number): Check {
  const reported = percentThat((request): boolean => request.wouldShed)
  return check('% reported', span, only, reported, min, max)
}

/** Timely answers a second, as a percentage of `capacityRps`. */
export function goodput(span: Span, capacityRps: number, min: number, only: Only = {}): Check {
  const measure: Measure = (all): number => (100 * all.filter(isServed).length) / (span[1] - span[0]) / capacityRps
  return check('% goodput', span, only, measure, min, Infinity)
}

/** Of the requests that were served. */
export function latencyMs(span: Span, only: Only, percent: number, max: number): Check {
  const measure: Measure = (all): number => percentile(all.filter(isServed).map(latencyOf), percent)
  return check(`p${percent} ms`, span, only, measure, -Infinity, max)
}

/** A client that gave up counts as slowly refused. */
export function refusalMs(span: Span, max: number): Check {
  const measure: Measure = (all): number =>
    percentile(all.filter((request): boolean => !isServed(request)).map(latencyOf), 50)
  return check('median refusal ms', span, {}, measure, -Infinity, max)
}

/** A generated run is harmed if it serves this many percentage points less than no gateway. */
export const HARM_POINTS = 0.5

/** The share served is at most `points` percentage points below the share served with no gateway. */
export function harmAtMost(span: Span, only: Only, points: number): Check {
  const base = check('% lost to the gateway', span, only, percentThat(isServed), -Infinity, points)
  return {
    ...base,
    measure: (run): number => base.measure({ ...run, requests: run.withoutGateway() }) - base.measure(run),
  }
}

/** The longest that any caller kept trying without being served. */
export function lockoutSeconds(span: Span, only: Only, max: number): Check {
  const measure: Measure = (requests): number => {
    const failingSinceMs = new Map<string, number>()
    let longestMs = 0
    for (const request of requests) {
      const sinceMs = failingSinceMs.get(request.caller) ?? request.atMs
      longestMs = Math.max(longestMs, request.atMs - sinceMs)
      if (isServed(request)) failingSinceMs.delete(request.caller)
      else failingSinceMs.set(request.caller, sinceMs)
    }
    return longestMs / 1000
  }
  return check('longest lockout in seconds', span, only, measure, -Infinity, max)
}

/** One line for each check that does not hold. A check that covers no request does not hold. */
export function shortfalls(checks: readonly Check[], run: Run): string[] {
  const short = (value: number): number => Number(value.toFixed(2))
  return checks.flatMap(({ name, measure, min, max }): string[] => {
    const value = measure(run)
    if (Number.isNaN(value)) return [`${name}: no requests to measure`]
    if (value < min) return [`${name}: ${short(value)} < ${short(min)}`]
    return value > max ? [`${name}: ${short(value)} > ${short(max)}`] : []
  })
}
