import { namedCaller } from '../../identity/caller.ts'
import { resolveCallerId } from '../../policy/caller-id.ts'
import type { Policy } from '../../policy/model.ts'
import { ApiError } from './api-error.ts'

/** The full id of the caller that an operator typed. What reads as an address is one. */
export function resolveCaller(typed: string, { callers: sources }: Policy): string {
  if (typed === '') throw new ApiError(400, 'Name a caller.')
  const caller = resolveCallerId(sources, `ip:${typed}`) ?? resolveCallerId(sources, typed)
  if (caller === undefined) {
    const forms = sources.map(({ name }): string => `${name}:ID`)
    throw new ApiError(400, `Name the caller as ${[...forms, 'an IP address'].join(' or ')}.`)
  }
  // A misspelt id would otherwise look like a caller with full balances.
  const source = sources.find(({ name }): boolean => caller.startsWith(`${name}:`))
  if (source?.kind === 'apiKey' && !source.keys.hasId(caller.slice(source.name.length + 1))) {
    throw new ApiError(
      404,
      `No key in ${source.name} has that id. A client with an unlisted key is counted by address.`,
    )
  }
  return caller
}

/** The organisation that `org:ID` names. A source of callers that is called `org` keeps its ids. */
export function resolveOrg(typed: string, policy: Policy): string | undefined {
  if (!typed.startsWith('org:') || policy.callers.some(({ name }): boolean => name === 'org')) return undefined
  if (typed === 'org:') throw new ApiError(400, 'Name an organisation.')
  if (!policy.limits.some(({ per }): boolean => per.some(({ kind }): boolean => kind === 'org'))) {
    throw new ApiError(404, 'No limit of the policy counts by organisation.')
  }
  return typed.slice('org:'.length)
}

/** The tier that the policy gives this caller, where it says: that of its API keys, if they agree. */
export function tierInPolicy(caller: string, policy: Policy): string | undefined {
  const source = policy.callers.find(({ name }): boolean => caller.startsWith(`${name}:`))
  if (source?.kind !== 'apiKey') return undefined
  const id = caller.slice(source.name.length + 1)
  const tiers = new Set<string>()
  for (const fields of source.keys.withId(id)) tiers.add(namedCaller(policy, source.name, fields).tier.name)
  return tiers.size === 1 ? [...tiers][0] : undefined
}
