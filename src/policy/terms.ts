import { type Address, familyOf, networkId } from './address-ranges.ts'
import type { Endpoint, Limit, Rule, Terms, Tier } from './model.ts'

/** Undefined when the limit leaves this caller alone. */
export function termsFor(limit: Limit, tier: Tier, callerId: string, address?: Address): Terms | undefined {
  const usual = limit.terms.get(tier)
  if (limit.overrides.size === 0) return usual
  const ofAddress = address && limit.overrides.get(overriddenNetwork(limit, address))
  // No key or token lifts a ban on an address.
  if (isDenial(ofAddress?.get(tier))) return ofAddress?.get(tier)
  const own = callerId === address?.callerId ? ofAddress : limit.overrides.get(callerId)
  if (own) return own.get(tier)
  // An address's numbers replace those of a tier that is counted by address. They let no tier in, and limit no other.
  const isCountedByAddress = usual?.rule !== undefined && limit.per.some(({ kind }): boolean => kind === 'ip')
  return ofAddress && isCountedByAddress ? ofAddress.get(tier) : usual
}

/** The id of the narrowest address or network that holds this one and has an override in the limit. Empty if none. */
export function overriddenNetwork({ overrides, overriddenPrefixes }: Limit, address: Address): string {
  for (const prefixBits of overriddenPrefixes[familyOf(address)]) {
    const id = networkId(address, prefixBits)
    if (overrides.has(id)) return id
  }
  return ''
}

/** The most that one request can take. A leaky bucket has no such bound: a larger cost only delays the next request. */
export function capacityOf({ rate, algorithm, burst }: Rule): number {
  if (rate === undefined || algorithm === 'leaky-bucket') return Infinity
  return algorithm === 'token-bucket' ? burst : rate.amount
}

export function isDenial(terms: Terms | undefined): boolean {
  return terms !== undefined && terms.rule === undefined
}

/** What the limit charges a request on entry. */
export function costFor(limit: Limit, method: string, endpoint: Endpoint): number {
  return limit.costByMethod.get(method) ?? limit.cost ?? endpoint.cost
}
