import { describeScope } from '../../../policy/describe.ts'
import { type Condition, isInBody } from '../../../policy/matching/condition.ts'
import type { CallerSource, Limit, Policy, Rule } from '../../../policy/model.ts'
import { headerOf } from '../offline.ts'
import { type Coverage, headersIn, keyHeadersOf } from './coverage.ts'
import type { Gap, LimitOutcome } from './report.ts'

/** Below this period, rounding arrivals to whole seconds visibly changes a limit's answers. */
const SHORT_PERIOD_MS = 10_000

const NO_BODIES = 'a log has no bodies, so requests that have one are played without this rule'

/** What is known once the whole log has been played. */
export interface Findings {
  readonly policy: Policy
  readonly coverage: Coverage
  readonly limits: readonly LimitOutcome[]
  readonly spanMs: number
  readonly byUser: boolean
}

type Reason = string | false | undefined

/** The rules about which a replay proves little or nothing, so that "none refused" is not taken for "safe". */
export function gapsOf(findings: Findings): Gap[] {
  const { policy, coverage } = findings
  const gaps: Gap[] = []
  const add = (rule: string, line: number | undefined, ...reasons: Reason[]): void => {
    for (const reason of reasons) if (reason) gaps.push({ rule, line: line ?? null, reason })
  }
  const { withoutAddress, fromUntrustedProxy, bareOptions } = coverage.requests
  const some = (count: number, what: string): Reason =>
    count > 0 && `${count.toLocaleString('en')} ${count === 1 ? 'request has' : 'requests have'} ${what}`

  add('addresses', undefined, some(withoutAddress, 'no IP address in the log, and all such count as ip:unknown'))
  add('trustedProxies', undefined, some(fromUntrustedProxy, 'X-Forwarded-For from an unlisted peer, so it is ignored'))
  if (policy.preflight.rule) {
    add('preflights', undefined, some(bareOptions, 'OPTIONS but no CORS headers in the log, and so no free pass'))
  }
  for (const source of policy.callers) add(`callers ${source.name}`, source.line, sourceReason(source, findings))
  for (const limit of policy.limits) {
    add(`${limit.isTier ? 'tier' : 'limit'} ${limit.name}`, limit.line, ...limitReasons(limit, findings))
    for (const [callerId, terms] of limit.overrides) {
      const reason = coverage.unseenCallers.has(callerId) && 'no request from this caller'
      add(`override ${callerId} ${limit.name}`, [...terms.values()][0]?.line, reason)
    }
  }
  for (const endpoint of policy.endpoints) {
    const reason = endpoint.host && coverage.unseenHeaders.has('host') ? 'the log has no host' : 'no request matches it'
    add(
      `endpoint ${endpoint.name}`,
      endpoint.line,
      whenReason(endpoint.when, coverage) || (!coverage.endpoints.has(endpoint) && reason),
    )
  }
  return gaps
}

function whenReason(when: readonly Condition[], { unseenHeaders }: Coverage): Reason {
  if (when.some(isInBody)) return NO_BODIES
  const missing = headersIn(when).find((name): boolean => unseenHeaders.has(name))
  return missing && `the log has no ${missing} header`
}

function sourceReason(source: CallerSource, { coverage, byUser }: Findings): Reason {
  if (coverage.sources.has(source.name)) return false
  if (coverage.has.caller) return 'no request from its callers'
  const header = headerOf(source)
  const hint = coverage.has.user && !byUser ? '; the log names users, so try --by-user' : ''
  const effect = `so its callers count as anonymous${hint}`
  if (source.kind === 'request') return `replay runs no plugins, ${effect}`
  if (source.kind === 'apiKey' && source.isAwaited) return `replay fetches a key list only with --fetch-keys, ${effect}`
  if (coverage.unseenHeaders.has(header)) return `the log has no ${header} header, ${effect}`
  if (source.kind === 'jwt' && source.keys instanceof URL) return `replay does not fetch a JWKS, ${effect}`
  return `no ${header} header in the log was accepted, ${effect}`
}

function limitReasons(limit: Limit, { coverage, limits, spanMs }: Findings): Reason[] {
  const unseen = limit.bodyFields.length > 0 ? NO_BODIES : whenReason(limit.when, coverage)
  if (unseen) return [unseen]
  const tiers = [...limit.terms.keys()]
  if (!limits.some(({ name, requests }): boolean => name === limit.name && requests > 0)) {
    const hasCallers = tiers.some((tier): boolean => coverage.tiers.has(tier))
    if (!hasCallers) return [limit.isTier ? 'no request from this tier' : 'no request from a tier that it limits']
    if (limit.host && coverage.unseenHeaders.has('host')) return ['the log has no host']
    return [`no request that it limits matches ${describeScope(limit)}`]
  }
  const rules = [limit.terms, ...limit.overrides.values()]
    .flatMap((byTier): Rule[] => [...byTier.values()].flatMap(({ rule }): Rule | [] => rule ?? []))
    .filter((rule): boolean => coverage.rules.has(rule))
  const absentTiers = tiers.filter((tier): boolean => !coverage.tiers.has(tier) && limit.terms.get(tier)?.pool !== '')
  const { has } = coverage
  const settlement = rules[0]?.settlement
  const isSettled = rules.some((rule): boolean => coverage.settledRules.has(rule))
  const isFine = ({ rate, algorithm }: Rule): boolean =>
    algorithm === 'leaky-bucket' || (rate?.periodMs ?? Infinity) < SHORT_PERIOD_MS
  return [
    ...absentTiers.map(({ name }): Reason => `no request from tier ${name}`),
    ...keyHeadersOf(limit).map(
      (name): Reason => coverage.unseenHeaders.has(name) && `the log has no ${name} header, so it counts by caller`,
    ),
    rules.some(({ concurrent }): boolean => concurrent !== undefined) &&
      !has.overlap &&
      'concurrency needs durations and sub-second times, which the log lacks',
    settlement?.actual && !isSettled && 'the log lacks the actual cost, so the reserve stands',
    settlement && !settlement.actual && !has.status && 'the log has no statuses, so every request counts',
    !has.preciseTime &&
      rules.some(isFine) &&
      'the log has whole seconds, so requests bunch and refusals may be overstated',
    rules.some(({ rate }): boolean => (rate?.periodMs ?? 0) > spanMs) && 'the log is shorter than its period',
  ]
}
