import type { Classified } from '../../../engine/request.ts'
import type { Caller } from '../../../identity/caller.ts'
import type { ActualCost, Policy } from '../../../policy/model.ts'
import { type AccessLine, wasRefused } from '../../../telemetry/logs/access-line.ts'
import { objectOf, textOf } from '../json.ts'
import type { Entry, LoggedCaller } from './entry.ts'

/** The log does not say which call a preflight announced, and no quota depends on that. */
const PREFLIGHT_HEADERS = { origin: 'null', 'access-control-request-method': 'GET' }

/** Adds what only Spillway's own access log knows to what any JSON line tells. */
export function withDecision(entry: Entry, line: AccessLine): Entry {
  const caller = { id: textOf(line.caller), tier: textOf(line.tier), org: textOf(line.org) }
  const headers = line.preflight ? { ...entry.headers, ...PREFLIGHT_HEADERS } : entry.headers
  const named = { ...entry, headers, loggedCaller: caller }
  // Another policy may admit it, and the log cannot tell how the service would have answered.
  return wasRefused(line) ? { ...named, status: 0, durationMs: undefined } : { ...named, costs: objectOf(line.costs) }
}

/** A key that the policy lists has the policy's tier and organisation, so that a replay can try a change of either. */
export function callerUnder(policy: Policy, logged: LoggedCaller): Caller | undefined {
  const { id } = logged
  if (id === '' || id.startsWith('ip:')) return undefined
  const source = policy.callers.find(({ name }): boolean => id.startsWith(`${name}:`))
  const [{ tier = '', org } = logged] =
    source?.kind === 'apiKey' ? source.keys.withId(id.slice(source.name.length + 1)) : []
  return { id, tier: policy.tiers.get(tier) ?? policy.defaultTier, org: org || undefined }
}

/** What the limit that reads this source was found to charge, when the gateway saw the response. */
export function loggedCost(source: ActualCost, { charges }: Classified, { costs }: Entry): number | undefined {
  const charge = costs && charges.find(({ rule }): boolean => [rule.settlement?.actual].flat().includes(source))
  const cost = charge && costs[charge.rule.name]
  return typeof cost === 'number' && cost >= 0 && cost < Infinity ? cost : undefined
}
