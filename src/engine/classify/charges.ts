import type { Caller } from '../../identity/caller.ts'
import { type Address, familyOf, networkId } from '../../policy/address-ranges.ts'
import type { Route } from '../../policy/matching/router.ts'
import { withoutFormat } from '../../policy/matching/suffixes.ts'
import type { KeyPart, Limit, Policy, Rule } from '../../policy/model.ts'
import { costFor, isDenial, overriddenNetwork, termsFor } from '../../policy/terms.ts'
import type { Charge } from '../../quota/store.ts'
import type { Call } from '../fields/calls.ts'
import type { Field } from '../fields/fields.ts'
import { type Head, headField } from '../fields/head.ts'
import type { Claims } from '../request.ts'
import { bodyField } from './conditions.ts'
import { counterNames, hasPart, isOnlyPer, type PartValues } from './counter-names.ts'
import type { Reading } from './route.ts'
import { distinct, headerValues, queryValues } from './values.ts'

/** What the parts of a `per` are read from. */
export interface Matched extends Head {
  readonly readings: readonly Reading[]
  readonly address: Address
  /** Undefined while the body is unread. */
  readonly call?: Call
}

export const NO_CLAIMS: Claims = { charges: [], denials: [] }

/** A request that names more counters of one limit than this is denied, since charging only some would be a way out. */
export const MAX_COUNTERS = 16

export function claimsOn(request: Matched, caller: Caller): Claims {
  const charges: Charge[] = []
  let { denials } = NO_CLAIMS
  for (const { limit } of limitsOf(request.readings)) {
    const terms = termsFor(limit, caller.tier, caller.id, request.address)
    if (terms === undefined) continue
    const { rule, counter = '' } = terms
    if (rule && limit.bodyFields.length > 0 && !request.call) continue
    const cost = dearestCost(limit, request.readings)
    if (rule !== undefined && isOnlyPer(limit, 'caller')) {
      charges.push({ rule, owner: caller.id, subject: '', cost })
    } else if (rule === undefined || !addKeyedCharges(charges, { limit, rule, counter, cost }, request, caller)) {
      denials = [...denials, { name: limit.name, shadow: limit.shadow }]
    }
  }
  return { charges, denials }
}

/** Whether `others` would add a limit, a cost or an endpoint's counter to those of `own`. */
export function asksMore(others: readonly Reading[], own: readonly Reading[]): boolean {
  return limitsOf(others).some(({ limit }): boolean => {
    if (!own.some(({ route }): boolean => route.limits.some((match): boolean => match.limit === limit))) return true
    if (dearestCost(limit, others) > dearestCost(limit, own)) return true
    return hasPart(limit, 'endpoint') && endpointNames([...own, ...others]).length > endpointNames(own).length
  })
}

/** A request meets the limits of all its readings. */
function limitsOf(readings: readonly Reading[]): Route['limits'] {
  if (readings.length === 1) return (readings[0] as Reading).route.limits
  const matches = readings.flatMap(({ route }): Route['limits'] => route.limits)
  return [...new Map(matches.map((match): [Limit, typeof match] => [match.limit, match])).values()]
}

function readingsUnder(limit: Limit, readings: readonly Reading[]): readonly Reading[] {
  if (readings.length === 1) return readings
  return readings.filter(({ route }): boolean => route.limits.some((match): boolean => match.limit === limit))
}

function dearestCost(limit: Limit, readings: readonly Reading[]): number {
  let cost = 0
  for (const { method, route } of readingsUnder(limit, readings))
    cost = Math.max(cost, costFor(limit, method, route.endpoint))
  return cost
}

/** A preflight names no caller, so it is denied only where every caller from its address is. */
export function preflightClaims(
  { preflight: { rule }, tiers }: Policy,
  readings: readonly Reading[],
  address: Address,
): Claims {
  const deniesAll = (limit: Limit): boolean => {
    if (limit.when.length > 0) return false
    const byTier = limit.overrides.size === 0 ? limit.terms : limit.overrides.get(overriddenNetwork(limit, address))
    return byTier?.size === tiers.size && [...byTier.values()].every(isDenial)
  }
  const closed = limitsOf(readings)
    .map(({ limit }): Limit => limit)
    .filter(deniesAll)
  return {
    charges: rule ? [{ rule, owner: address.callerId, subject: '', cost: 1 }] : [],
    denials: closed.map(({ name, shadow }): Claims['denials'][number] => ({ name, shadow })),
  }
}

/** A part with several values, such as a repeated query parameter, charges each: the upstream may act on any. */
function addKeyedCharges(
  charges: Charge[],
  { limit, rule, counter, cost }: { limit: Limit; rule: Rule; counter: string; cost: number },
  request: Matched,
  caller: Caller,
): boolean {
  const parts = limit.per.map((part): PartValues => valuesOf(part, limit, request, caller))
  if (parts.reduce((count, { length }): number => count * (length || 1), 1) > MAX_COUNTERS) return false
  for (const { owner, subject } of counterNames(limit, parts, caller.id, counter))
    charges.push({ rule, owner, subject, cost })
  return true
}

function valuesOf(part: KeyPart, limit: Limit, request: Matched, caller: Caller): PartValues {
  switch (part.kind) {
    case 'caller':
      return []
    case 'all':
      return ['']
    case 'org':
      return caller.org === undefined ? [] : [caller.org]
    case 'ip':
      return [networkOf(limit, request.address)]
    case 'endpoint':
      return endpointNames(readingsUnder(limit, request.readings))
    case 'param':
      return distinct(paramValues(part.name, limit, request.readings))
    case 'header':
      return headerValues(part.name, request.headers, request.host)
    case 'query':
      return queryValues(part.name, request.query)
    case 'cookie':
      return foldedValues(headField(part, request))
    case 'body':
      return foldedValues(bodyField(part, request.call))
  }
}

export function foldedValues({ values }: Field): PartValues {
  return [...new Set(values.map((value): string | undefined => value?.folded))].filter((value): boolean => value !== '')
}

export function networkOf({ prefix }: Limit, address: Address): string {
  return prefix ? networkId(address, prefix[familyOf(address)]) : address.callerId
}

function endpointNames(readings: readonly Reading[]): string[] {
  return [...new Set(readings.map(({ route }): string => route.endpoint.name))]
}

function paramValues(name: string, limit: Limit, readings: readonly Reading[]): string[] {
  const values: string[] = []
  for (const { route, segments } of readings) {
    const own = route.limits.find((match): boolean => match.limit === limit)?.params
    const position = own && (own.get(name) ?? route.endpoint.pattern?.params.get(name))
    if (position === undefined) continue
    const value = segments.at(position) ?? ''
    values.push(position === -1 || position === segments.length - 1 ? withoutFormat(value) : value)
  }
  return values
}
