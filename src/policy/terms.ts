import type { Endpoint, Limit, Terms, Tier } from './model.ts'

/** Undefined when the limit leaves this caller alone. */
export function termsFor(limit: Limit, tier: Tier, callerId: string): Terms | undefined {
  const override = limit.overrides.size === 0 ? undefined : limit.overrides.get(callerId)
  return (override ?? limit.terms).get(tier)
}

/** What the limit charges a request on entry. */
export function costFor(limit: Limit, method: string, endpoint: Endpoint): number {
  return limit.costByMethod.get(method) ?? limit.cost ?? endpoint.cost
}
