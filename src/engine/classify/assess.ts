import type { Caller } from '../../identity/caller.ts'
import { isInBody } from '../../policy/matching/condition.ts'
import type { Target } from '../../policy/matching/target.ts'
import type { Rule } from '../../policy/model.ts'
import { capacityOf } from '../../policy/terms.ts'
import type { Charge } from '../../quota/store.ts'
import type { Call } from '../fields/calls.ts'
import { Fields } from '../fields/fields.ts'
import type { Claims, Denial } from '../request.ts'
import { claimsOn, MAX_COUNTERS, type Matched, NO_CLAIMS } from './charges.ts'
import type { Conditions } from './conditions.ts'
import { destinationOf, isExempt, type Reading } from './route.ts'

/** What a request comes to once each `when` has been judged. */
export interface Assessment extends Claims {
  readonly readings: readonly Reading[]
  readonly exempt: boolean
  readonly cost: number
}

export interface Assessed {
  readonly request: Matched
  readonly target: Target
  readonly caller: Caller
  readonly conditions: Conditions
}

const keyOf = ({ rule, owner, subject }: Charge): string => JSON.stringify([rule.name, owner, subject])

/** Each call is charged as a request of its own would be, and the costs add up. */
export function assessCalls({ request, target, caller, conditions }: Assessed, calls: readonly Call[]): Assessment {
  const readings = new Map<string, Reading>()
  const charges = new Map<string, Charge>()
  const denials = new Map<string, Denial>()
  let [cost, count, exempt] = [0, 0, true]
  for (const call of calls) {
    const own = conditions.resolve(request.readings, call)
    for (const reading of own) readings.set(readingKey(reading), reading)
    count += call.count
    if (isExempt(own, target)) continue
    exempt = false
    cost += call.count * destinationOf(own).endpoint.cost
    const claims = claimsOn({ ...request, readings: own, call }, caller)
    for (const denial of claims.denials) denials.set(denial.name, denial)
    for (const charge of claims.charges) {
      const { name, shadow, rate } = charge.rule
      if (call.isUncounted && rate && charge.cost > 0 && !denials.has(name))
        denials.set(name, { name, shadow, isTooDear: true, fault: call.fault })
      const key = keyOf(charge)
      charges.set(key, { ...charge, cost: call.count * charge.cost + (charges.get(key)?.cost ?? 0) })
    }
  }
  const counters = new Map<Rule, number>()
  for (const { rule, cost } of count > 1 ? charges.values() : []) {
    const { name, shadow } = rule
    counters.set(rule, (counters.get(rule) ?? 0) + 1)
    if ((counters.get(rule) as number) > MAX_COUNTERS) denials.set(name, { name, shadow })
    // A store lets any one cost through a full counter, which would let a batch of any size through.
    else if (cost > capacityOf(rule) && !denials.has(name)) denials.set(name, { name, shadow, isTooDear: true })
  }
  const allowed = [...charges.values()].filter(({ rule }): boolean => !denials.has(rule.name))
  return { readings: [...readings.values()], exempt, cost, charges: allowed, denials: [...denials.values()] }
}

function readingKey({ method, isAsWritten, segments, route: { endpoint, upstream, limits } }: Reading): string {
  return [
    method,
    isAsWritten,
    segments.length,
    endpoint.name,
    upstream.name,
    ...limits.map(({ limit }) => limit.name),
  ].join()
}

/** The claims that hold whatever the body says. Its readings are those of a body that meets no condition. */
export function assessUnread({ request, caller, conditions }: Assessed, possible: readonly Reading[]): Assessment {
  const each = possible.map((reading): Claims => {
    const limits = reading.route.limits.filter(({ limit }): boolean => !limit.when.some(isInBody))
    if (reading.route.endpoint.exempt) return NO_CLAIMS
    return claimsOn({ ...request, readings: [{ ...reading, route: { ...reading.route, limits } }] }, caller)
  })
  const { charges, denials } = each.reduce(leastOf)
  const readings = conditions.resolve(request.readings, { fields: new Fields(), count: 1 })
  return { readings, exempt: false, cost: destinationOf(readings).endpoint.cost, charges, denials }
}

function leastOf(a: Claims, b: Claims): Claims {
  const charges = a.charges.flatMap((charge): Charge | [] => {
    const { rule, owner, subject, cost } = charge
    const other = b.charges.find(
      (each): boolean => each.rule === rule && each.owner === owner && each.subject === subject,
    )
    return other ? { ...charge, cost: Math.min(cost, other.cost) } : []
  })
  return { charges, denials: a.denials.filter(({ name }): boolean => b.denials.some((each) => each.name === name)) }
}
