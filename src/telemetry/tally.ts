import type { Clock } from '../clock.ts'
import type { Policy } from '../policy/model.ts'
import { PRIORITIES, type Priority } from '../policy/priority.ts'
import type { SheddingEvent } from '../shedding/status.ts'
import { FailingEndpoints } from './failing-endpoints.ts'
import { LatencyHistogram } from './latency-histogram.ts'
import type { BadRequest } from './observer.ts'

/** Every classified request ends in exactly one of these. */
export const OUTCOMES = [
  'served',
  'upstream_error',
  'unreachable',
  'timeout',
  'abandoned',
  'over_quota',
  'denied',
  'store_unavailable',
  'shed',
] as const

export type Outcome = (typeof OUTCOMES)[number]

export const SHED_CAUSES = ['upstream', 'gateway', 'cap'] as const

/** The requests of one class to one upstream. */
export interface ClassTally {
  readonly priority: Priority
  readonly outcomes: Record<Outcome, number>
  readonly shed: Record<(typeof SHED_CAUSES)[number], number>
  shadowShed: number
  readonly latency: LatencyHistogram
}

export interface LimitTally {
  enforced: number
  shadow: number
  estimated: number
}

/** Changes of state that were alike. */
interface ChangeTally extends Pick<SheddingEvent, 'kind' | 'state' | 'reason'> {
  count: number
}

function zeros<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key): [Key, number] => [key, 0])) as Record<Key, number>
}

function emptyClass(priority: Priority): ClassTally {
  return {
    priority,
    outcomes: zeros(OUTCOMES),
    shed: zeros(SHED_CAUSES),
    shadowShed: 0,
    latency: new LatencyHistogram(),
  }
}

/** Keeps the values of the names that stay, and creates those of the new ones. */
function carryOver<Value>(old: ReadonlyMap<string, Value>, names: string[], create: () => Value): Map<string, Value> {
  return new Map(names.map((name): [string, Value] => [name, old.get(name) ?? create()]))
}

/** Totals since the start, as plain numbers. Only the policy's names appear in it, so its size is the policy's. */
export class Tally {
  /** By upstream name, then by rank. */
  upstreams: ReadonlyMap<string, readonly ClassTally[]> = new Map()
  limits: ReadonlyMap<string, LimitTally> = new Map()
  /** By upstream name. An entry starts at its first change, because most pairs of state and reason never occur. */
  changes: ReadonlyMap<string, Map<string, ChangeTally>> = new Map()
  readonly badRequests: Record<BadRequest, number> = {
    malformed: 0,
    headers_too_large: 0,
    body_too_large: 0,
    slow_client: 0,
    too_many_connections: 0,
  }
  readonly reloads = { succeeded: 0, failed: 0 }
  lastReloadSucceeded = true
  lastReloadError: Error | undefined
  readonly failingEndpoints: FailingEndpoints
  #policy: Policy | undefined

  constructor(clock: Clock) {
    this.failingEndpoints = new FailingEndpoints(clock)
  }

  /** Starts this policy's upstreams and limits at zero, and forgets those that it no longer has. */
  follow(policy: Policy): void {
    if (policy === this.#policy) return
    this.#policy = policy
    this.failingEndpoints.follow(policy)
    const limitNames = policy.limits.map((limit): string => limit.name)
    if (policy.preflight.rule) limitNames.push(policy.preflight.rule.name)
    this.limits = carryOver(this.limits, limitNames, (): LimitTally => ({ enforced: 0, shadow: 0, estimated: 0 }))
    const upstreamNames = [...policy.upstreams.keys()]
    this.upstreams = carryOver(this.upstreams, upstreamNames, (): readonly ClassTally[] => PRIORITIES.map(emptyClass))
    this.changes = carryOver(this.changes, upstreamNames, (): Map<string, ChangeTally> => new Map())
  }

  countChange({ upstream, kind, state, reason }: SheddingEvent): void {
    // The last calls to an upstream that a reload removed may still change its state.
    const changes = this.changes.get(upstream)
    const key = `${kind} ${state} ${reason}`
    changes?.set(key, { kind, state, reason, count: (changes.get(key)?.count ?? 0) + 1 })
  }
}
