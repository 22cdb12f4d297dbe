import type { CallerSource, JwtSource, Policy } from '../policy/model.ts'

/** The policy with no keys for each JWKS URL that is not `needed`, so that its classifier does not fetch them. */
export function withoutFetching(policy: Policy, needed: (source: JwtSource) => boolean): Policy {
  const callers = policy.callers.map(
    (source): CallerSource =>
      source.kind === 'jwt' && source.keys instanceof URL && !needed(source)
        ? { ...source, keys: { keys: [] } }
        : source,
  )
  return { ...policy, callers }
}

/** The header without which a source names nobody. */
export function headerOf(source: CallerSource): string {
  return source.kind === 'header' ? source.headers.id : source.header
}
