import { byEndpointSpecificity, type Route, type Router } from '../../policy/matching/router.ts'
import { mayHaveSuffix, shorterReadings } from '../../policy/matching/suffixes.ts'
import type { Target } from '../../policy/matching/target.ts'
import type { Endpoint, Upstream } from '../../policy/model.ts'
import { type Priority, RANK } from '../../policy/priority.ts'

/** One request that the upstream may take the client's for, and where it leads. */
export interface Reading {
  readonly method: string
  readonly segments: readonly string[]
  readonly route: Route
  /** False when it rests on a method override or on a shortened path. */
  readonly isAsWritten: boolean
}

export interface Destination {
  readonly endpoint: Endpoint
  readonly upstream: Upstream
  readonly priority: Priority
  readonly timeoutMs: number
}

/** The first of `methods` is the request's own. */
export function readingsOf(router: Router, methods: readonly string[], host: string, target: Target): Reading[] {
  const readings: Reading[] = []
  const read = (method: string, segments: readonly string[], isAsWritten: boolean): Reading => {
    return { method, segments, route: router.route(method, host, segments), isAsWritten }
  }
  for (const method of methods) {
    for (const segments of target.readings) {
      const whole = read(method, segments, method === methods[0])
      readings.push(whole)
      if (!mayHaveSuffix(target.path)) continue
      readings.push(...shorterReadings(whole, (shorter): Reading => read(method, shorter, false)))
    }
    if (target.beforeSemicolon) readings.push(read(method, target.beforeSemicolon, false))
  }
  return readings
}

/**
 * The gateway cannot know which reading the upstream will take, so the request gets the dearest endpoint and the
 * lowest class. It is sent where it would be sent as written: a guess may cost more, but must not misroute.
 */
export function destinationOf(readings: readonly Reading[]): Destination {
  const { endpoint, upstream } = (readings[0] as Reading).route
  if (readings.length === 1)
    return { endpoint, upstream, priority: endpoint.priority, timeoutMs: endpoint.timeoutMs ?? upstream.timeoutMs }
  const sentTo = dearest(readings.filter(({ isAsWritten }): boolean => isAsWritten)).upstream
  return {
    endpoint: dearest(readings).endpoint,
    upstream: sentTo,
    timeoutMs: readings.reduce(
      (most, { route }): number => Math.max(most, route.endpoint.timeoutMs ?? sentTo.timeoutMs),
      0,
    ),
    priority: readings
      .map(({ route }): Priority => route.endpoint.priority)
      .reduce((lowest, priority): Priority => (RANK[priority] > RANK[lowest] ? priority : lowest)),
  }
}

function dearest(readings: readonly Reading[]): Route {
  return readings
    .map(({ route }): Route => route)
    .reduce((best, route): Route => {
      const order = best.endpoint.cost - route.endpoint.cost || byEndpointSpecificity(route.endpoint, best.endpoint)
      return order < 0 ? route : best
    })
}

/** Only the policy's own spelling of an endpoint is exempt, and only if no reading leads elsewhere. */
export function isExempt(readings: readonly Reading[], target: Target): boolean {
  const { endpoint } = (readings[0] as Reading).route
  return (
    endpoint.exempt &&
    target.readings.length === 1 &&
    readings.every(({ route }): boolean => route.endpoint === endpoint) &&
    endpoint.exemptSpelling?.test(target.path) === true
  )
}
