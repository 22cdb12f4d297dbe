import { describeWhen } from './matching/condition.ts'
import type { ActualCost, KeyPart, Limit, Policy, Rule, Settlement, Terms } from './model.ts'
import { formatDuration, formatRate } from './schema/units.ts'
import { listOf } from './text/wording.ts'

// A policy's limits in words, for people who will not read the YAML.

export const ENDPOINT_COST = "the endpoint's cost"

const FIRST_STATUS = 100
const LAST_STATUS = 599

/** Such as `600/min, burst 100, 50 at once`. Undefined terms are those of a caller that the limit leaves alone. */
export function describeTerms(terms: Terms | undefined): string {
  if (terms === undefined) return 'unlimited'
  const { rule } = terms
  if (rule === undefined) return 'denied'
  const rate = rule.rate && `${formatRate(rule.rate)}${describeAlgorithm(rule)}`
  const waits =
    rule.maxDelayMs > 0 && rule.algorithm !== 'leaky-bucket' && `waits up to ${formatDuration(rule.maxDelayMs)}`
  const ban = rule.banMs && `banned for ${formatDuration(rule.banMs)} when over the rate`
  return [rate, rule.concurrent && `${rule.concurrent} at once`, waits, ban].filter(Boolean).join(', ')
}

function describeAlgorithm({ algorithm, rate, burst, maxDelayMs, align, timeZone = 'UTC' }: Rule): string {
  switch (algorithm) {
    case 'token-bucket':
      return burst === rate?.amount ? '' : `, burst ${burst}`
    case 'leaky-bucket':
      return `, paced for up to ${formatDuration(maxDelayMs)}`
    case 'fixed-window':
      return align === 'clock' ? `, in ${timeZone} windows` : ', in windows from first use'
    case 'sliding-window':
      return ', in a sliding window'
  }
}

/** One line if every tier has the same numbers, or else one for each group of tiers that the limit applies to. */
export function describeAllowances(limit: Limit, { tiers }: Policy): string[] {
  const tiersByAllowance = new Map<string, string[]>()
  for (const [{ name }, terms] of limit.terms) {
    const allowance = describeTerms(terms)
    tiersByAllowance.set(allowance, [...(tiersByAllowance.get(allowance) ?? []), name])
  }
  if (tiersByAllowance.size === 0) return [describeTerms(undefined)]
  return [...tiersByAllowance].map(([allowance, names]): string =>
    names.length === tiers.size ? allowance : `${listOf(names, 'and')}: ${allowance}`,
  )
}

/** Such as `every request except GET /search`. */
export function describeScope({ match, except, host, when }: Limit): string {
  const patterns = match?.map(({ text }): string => text).join(', ') ?? 'every request'
  const matched = (host ? `${patterns} on ${host}` : patterns) + describeWhen(when)
  return except.length === 0 ? matched : `${matched} except ${except.map(({ text }): string => text).join(', ')}`
}

/** Such as `caller and {id}`. */
export function describePer({ per, prefix }: Limit): string {
  const parts = per.map((part): string =>
    part.kind === 'ip' && prefix ? `network (IPv4 /${prefix.v4}, IPv6 /${prefix.v6})` : describePart(part),
  )
  return listOf(parts, 'and')
}

function describePart(part: KeyPart): string {
  switch (part.kind) {
    case 'all':
      return 'everyone together'
    case 'org':
      return 'organisation'
    case 'ip':
      return 'address'
    case 'param':
      return `{${part.name}}`
    case 'header':
      return `header ${part.name}`
    case 'query':
      return `query parameter ${part.name}`
    case 'cookie':
      return `cookie ${part.name}`
    case 'body':
      return `body field ${part.name}`
    default:
      return part.kind
  }
}

/** What a request spends, such as `GET 1, otherwise 5; free on 304`. Empty for a limit with no rate. */
export function describeCost({ cost, costByMethod, terms }: Limit): string {
  const rule = [...terms.values()].find(({ rule }): boolean => rule?.rate !== undefined)?.rule
  if (rule === undefined) return ''
  const byMethod = [...costByMethod]
    .filter(([method, amount]): boolean => method !== 'HEAD' || amount !== costByMethod.get('GET'))
    .map(([method, amount]): string => `${method} ${amount}, `)
  const onEntry = `${byMethod.join('')}${byMethod.length > 0 ? 'otherwise ' : ''}${cost ?? ENDPOINT_COST}`
  const { settlement } = rule
  const actual = settlement?.actual?.map(describeActual).join(', or else ')
  const spent = actual ? `${onEntry} at first, then ${actual}` : onEntry
  return [spent, settlement && describeCount(settlement)].filter(Boolean).join('; ')
}

function describeActual(actual: ActualCost): string {
  if (actual.from === 'seconds') return 'the seconds it took'
  if (actual.from === 'tokens') return `the model's ${actual.part} tokens`
  return `the response's ${actual.from === 'header' ? `${actual.name} header` : actual.path.join('.')}`
}

function describeCount(settlement: Settlement): string {
  const counted = statusesWhere((status): boolean => settlement.counts(status))
  const free = statusesWhere((status): boolean => !settlement.counts(status))
  if (free.length === 0) return ''
  return counted.length > 0 && counted.length <= free.length ? `only on ${listOf(counted)}` : `free on ${listOf(free)}`
}

/** With a whole class as one item, such as `2xx`. */
function statusesWhere(holds: (status: number) => boolean): string[] {
  const items: string[] = []
  for (let first = FIRST_STATUS; first < LAST_STATUS; first += 100) {
    const statuses = Array.from({ length: 100 }, (_, offset): number => first + offset).filter(holds)
    items.push(...(statuses.length === 100 ? [`${first / 100}xx`] : statuses.map(String)))
  }
  return items
}
