import type { Classified } from '../../../engine/request.ts'
import { peerAddress } from '../../../identity/client-address.ts'
import { headerValue } from '../../../identity/headers.ts'
import type { FieldName } from '../../../policy/matching/condition.ts'
import type { Endpoint, KeyPart, Limit, Policy, Rule, Tier } from '../../../policy/model.ts'
import { overriddenNetwork } from '../../../policy/terms.ts'
import { hasUnbelievedHop, headerOf } from '../offline.ts'
import type { Entry } from './entry.ts'
import { actualCost } from './trial.ts'

/** Which parts of a policy a log has met, and what it holds of the facts that they need. All bounded by the policy. */
export class Coverage {
  /** By name, those that named a caller. */
  readonly sources = new Set<string>()
  readonly tiers = new Set<Tier>()
  readonly endpoints = new Set<Endpoint>()
  /** Those that charged a request, and those that found their `actual` cost in the log. */
  readonly rules = new Set<Rule>()
  readonly settledRules = new Set<Rule>()
  /** The headers that the policy reads, and the callers that it overrides, until the log shows them. */
  readonly unseenHeaders: Set<string>
  readonly unseenCallers: Set<string>
  readonly has = { caller: false, user: false, status: false, preciseTime: false, overlap: false }
  readonly requests = { withoutAddress: 0, fromUntrustedProxy: 0, bareOptions: 0 }
  readonly #policy: Policy

  constructor(policy: Policy) {
    this.#policy = policy
    this.unseenHeaders = new Set([
      'host',
      ...policy.callers.map(headerOf),
      ...policy.limits.flatMap(keyHeadersOf),
      ...[...policy.endpoints, ...policy.limits].flatMap(({ when }) => headersIn(when)),
    ])
    this.unseenCallers = new Set(policy.limits.flatMap(({ overrides }): string[] => [...overrides.keys()]))
  }

  add(entry: Entry, { caller, endpoint, charges, address }: Classified): void {
    const { has, requests } = this
    for (const { name } of this.#policy.callers) if (caller.id.startsWith(`${name}:`)) this.sources.add(name)
    this.tiers.add(caller.tier)
    this.endpoints.add(endpoint)
    for (const { rule } of charges) {
      if (entry.costs?.[rule.name] !== undefined) this.settledRules.add(rule)
      this.rules.add(rule)
      if (rule.settlement?.actual?.some((source) => actualCost(source, entry) !== undefined))
        this.settledRules.add(rule)
    }
    for (const name of this.unseenHeaders) if (headerValue(entry.headers, name)) this.unseenHeaders.delete(name)
    if (this.unseenCallers.size > 0) {
      this.unseenCallers.delete(caller.id)
      const client = peerAddress(address)
      for (const limit of this.#policy.limits) this.unseenCallers.delete(overriddenNetwork(limit, client))
    }
    has.caller ||= entry.loggedCaller !== undefined
    has.user ||= entry.user !== undefined
    has.status ||= entry.status !== 0
    has.preciseTime ||= entry.isPrecise
    has.overlap ||= entry.isPrecise && entry.durationMs !== undefined
    if (address === 'unknown') requests.withoutAddress++
    if (hasUnbelievedHop(this.#policy, entry)) requests.fromUntrustedProxy++
    if (entry.method === 'OPTIONS' && entry.headers['access-control-request-method'] === undefined)
      requests.bareOptions++
  }
}

export function keyHeadersOf({ per }: Limit): string[] {
  return headersIn(per)
}

/** The headers that these parts of a `per`, or entries of a `when`, are read from. */
export function headersIn(parts: readonly (KeyPart | FieldName)[]): string[] {
  return parts.flatMap((part): string | [] => {
    if (part.kind === 'cookie') return 'cookie'
    return part.kind === 'header' ? part.name : []
  })
}
