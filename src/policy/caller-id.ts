import { networkId, parseNetwork } from './address-ranges.ts'
import type { CallerSource } from './model.ts'

/**
 * The full id of the caller that an operator means by `SOURCE:ID`, `ip:ADDRESS`, `ip:NETWORK/BITS` or a bare id. A bare
 * id will do when the policy has one source, or when one list of API keys holds it.
 */
export function resolveCallerId(sources: readonly CallerSource[], written: string): string | undefined {
  if (written.startsWith('ip:')) {
    const { address, prefixBits } = parseNetwork(written.slice(3)) ?? {}
    return address && prefixBits !== undefined ? networkId(address, prefixBits) : address?.callerId
  }
  if (sources.some(({ name }): boolean => written.startsWith(`${name}:`))) return written
  const listing = sources.filter((source): boolean => source.kind === 'apiKey' && source.keys.hasId(written))
  const [source, another] = sources.length === 1 ? sources : listing
  return source && !another ? `${source.name}:${written}` : undefined
}
