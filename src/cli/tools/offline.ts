import type { RequestFacts } from '../../engine/request.ts'
import { lastAddressIn, originOf, peerAddress } from '../../identity/client-address.ts'
import { headerValue } from '../../identity/headers.ts'
import type { CallerSource, JwtSource, Policy } from '../../policy/model.ts'

/** The policy with no keys for each JWKS URL that is not `needed`, so that its classifier fetches and awaits nothing else. */
export function withoutFetching(policy: Policy, needed: (source: JwtSource) => boolean): Policy {
  const callers = policy.callers.map((source): CallerSource => {
    if (source.kind === 'apiKey') return { ...source, isAwaited: false }
    const isUnneeded = source.kind === 'jwt' && source.keys instanceof URL && !needed(source)
    return isUnneeded ? { ...source, keys: { keys: [] } } : source
  })
  return { ...policy, callers }
}

/** The header without which a source names nobody. For a `request` source it is no header's name. */
export function headerOf(source: CallerSource): string {
  if (source.kind === 'request') return `request ${source.paths.id}`
  return source.kind === 'header' ? source.headers.id : (source.header ?? 'cookie')
}

/** Whether X-Forwarded-For names a client beyond the address that the request counts as coming from. */
export function hasUnbelievedHop({ trustedProxies }: Policy, { headers, peer }: RequestFacts): boolean {
  const forwardedFor = headerValue(headers, 'x-forwarded-for')
  if (forwardedFor === undefined) return false
  const { address, unbelieved } = originOf(peerAddress(peer), forwardedFor, trustedProxies)
  // Some logs write the client's own address there.
  return unbelieved !== '' && (unbelieved.includes(',') || lastAddressIn(unbelieved)?.text !== address.text)
}
