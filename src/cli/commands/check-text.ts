import { GRPC_HEALTH_CHECK } from '../../policy/compile/connections.ts'
import {
  describeAllowances,
  describeCost,
  describePer,
  describeScope,
  describeTerms,
  ENDPOINT_COST,
} from '../../policy/describe.ts'
import { nameOf } from '../../policy/keys/origin.ts'
import type { CallerSource, Endpoint, Limit, Policy, Tier, Upstream } from '../../policy/model.ts'
import { RANK } from '../../policy/priority.ts'
import { formatDuration } from '../../policy/schema/units.ts'
import { type Row, tableLines } from './operator-text.ts'

/** What a policy comes to, for its operator: endpoints by class, then tiers, limits, overrides and upstreams. */
export function taxonomy(policy: Policy): string {
  const byClass = [...policy.endpoints, policy.unmatched].sort(
    (a, b): number => Number(b.exempt) - Number(a.exempt) || RANK[a.priority] - RANK[b.priority],
  )
  const named = policy.limits.filter(({ isTier }): boolean => !isTier)
  const tables: [string[], Row[]][] = [
    [['CLASS', 'COST', 'ENDPOINT', 'NOTES'], byClass.map(endpointRow)],
    [['TIER', 'ALLOWANCE', 'NOTES'], [...policy.tiers.values()].map((tier): Row => tierRow(tier, policy))],
    [['LIMIT', 'ALLOWANCE', 'PER', 'APPLIES TO'], named.flatMap((limit): Row[] => limitRows(limit, policy))],
    [['KEYS OF', 'COUNT', 'FROM'], policy.callers.flatMap(keyListRows)],
    [['OVERRIDE', 'LIMIT', 'ALLOWANCE'], policy.limits.flatMap(overrideRows)],
    [['UPSTREAM', 'URL', 'NOTES'], [...policy.upstreams.values()].flatMap(upstreamRows)],
  ]
  return tables
    .filter(([, rows]): boolean => rows.length > 0)
    .map(([headings, rows]): string => tableLines(withoutEmptyNotes(headings, rows), rows).join('\n'))
    .join('\n\n')
}

function withoutEmptyNotes(headings: readonly string[], rows: readonly Row[]): readonly string[] {
  return rows.some((row): boolean => row.at(-1) !== '') ? headings : headings.with(-1, '')
}

function notes(...items: (string | false | undefined)[]): string {
  return items.filter(Boolean).join('; ')
}

function endpointRow({ name, exempt, priority, cost, upstream, holdSlot, timeoutMs }: Endpoint): Row {
  const remarks = notes(
    upstream && `upstream ${upstream.name}`,
    timeoutMs !== undefined && `timeout ${formatDuration(timeoutMs)}`,
    holdSlot && 'holds its slot until its body ends',
  )
  return exempt ? ['exempt', '-', name, remarks] : [priority, String(cost), name, remarks]
}

function tierRow(tier: Tier, policy: Policy): Row {
  const limit = policy.limits.find(({ name, isTier }): boolean => isTier && name === tier.name)
  const remarks = notes(
    tier === policy.defaultTier && tier !== policy.anonymousTier && 'the default',
    tier.maxPriority !== 'critical' && `at most ${tier.maxPriority}`,
    tier.trustPriority && 'may raise its class',
    limit && limit.except.length > 0 && describeScope(limit),
    limit && countingNotes(limit),
  )
  return [tier.name, describeTerms(limit?.terms.get(tier)), remarks]
}

function limitRows(limit: Limit, policy: Policy): Row[] {
  const [first, ...others] = describeAllowances(limit, policy)
  return [
    [limit.name, first, describePer(limit), notes(describeScope(limit), countingNotes(limit))],
    ...others.map((allowance): Row => ['', allowance, '', '']),
  ]
}

function countingNotes(limit: Limit): string {
  const cost = describeCost(limit)
  return notes(cost !== '' && cost !== ENDPOINT_COST && `spends ${cost}`, limit.shadow && 'shadow')
}

/** Only an upstream with something to say is listed. */
function upstreamRows({ name, urls, protocol, healthCheck, affinity }: Upstream): Row[] {
  const remarks = notes(
    protocol === 'h2' && 'HTTP/2',
    healthCheck && `health check ${healthCheck === GRPC_HEALTH_CHECK ? 'by gRPC' : `GET ${healthCheck}`}`,
    affinity && `affinity by ${affinity.kind}${'name' in affinity ? ` ${affinity.name}` : ''}`,
  )
  return remarks ? urls.map((url, index): Row => (index === 0 ? [name, url, remarks] : ['', url, ''])) : []
}

function overrideRows({ name, overrides }: Limit): Row[] {
  return [...overrides].map(([callerId, terms]): Row => {
    const allowances = new Set([...terms.values()].map(describeTerms))
    return [callerId, name, [...allowances].join(' or ') || describeTerms(undefined)]
  })
}

function keyListRows(source: CallerSource): Row[] {
  if (source.kind !== 'apiKey' || source.origin === undefined) return []
  const count = source.isAwaited ? 'unknown without --fetch-keys' : source.keys.size.toLocaleString('en')
  return [[source.name, count, nameOf(source.origin)]]
}
