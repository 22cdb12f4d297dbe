import { foldedValues, networkOf } from '../../engine/classify/charges.ts'
import { counterNames, hasPart, orgOwner, type PartValues } from '../../engine/classify/counter-names.ts'
import { distinct, headerValues } from '../../engine/classify/values.ts'
import { headField } from '../../engine/fields/head.ts'
import { parseNetwork } from '../../policy/address-ranges.ts'
import { describePer } from '../../policy/describe.ts'
import { foldValue } from '../../policy/matching/condition.ts'
import { normalizeText } from '../../policy/matching/target.ts'
import type { KeyPart, Limit, Policy, Terms } from '../../policy/model.ts'
import { banName } from '../../quota/bans.ts'
import type { CounterName, Selection } from '../../quota/store.ts'
import { ApiError } from './api-error.ts'
import { resolveCaller } from './caller-id.ts'

// The counters that callers share, found from what an operator types. Only digests are stored, so none can be searched for.

/** Those of one key of a limit: a value for each part of its `per`. */
export function countersOfKey(name: string, typed: readonly string[], policy: Policy): CounterName[] {
  const limit = policy.limits.find((each): boolean => each.name === name)
  if (!limit) throw new ApiError(404, 'The policy has no limit of that name.')
  const parts = limit.per.filter(({ kind }): boolean => kind !== 'all')
  if (typed.length !== parts.length) {
    const values = ['no value', 'one value'][parts.length] ?? `${parts.length} values, in that order`
    throw new ApiError(400, `${name} counts by ${describePer(limit)}. Give ${values}.`)
  }
  const values = limit.per.map((part, index): string => readValue(part, typed[index] ?? '', limit, policy))
  return countersOf(limit, values)
}

/** The limits that count by organisation, apart from those whose counters are a caller's. */
export function limitsByOrg({ limits }: Policy): Limit[] {
  return limits.filter((limit): boolean => hasPart(limit, 'org') && !hasPart(limit, 'caller'))
}

/** Whether the policy knows every value of the limit's other parts. */
export function isKnownForOrg({ per }: Limit): boolean {
  return per.every(({ kind }): boolean => kind === 'org' || kind === 'endpoint')
}

export function countersOfOrg(org: string, policy: Policy): Selection {
  const endpoints = [...policy.endpoints, policy.unmatched].map(({ name }): string => name)
  const named = limitsByOrg(policy)
    .filter(isKnownForOrg)
    .flatMap((limit): CounterName[] =>
      (hasPart(limit, 'endpoint') ? endpoints : ['']).flatMap((endpoint): CounterName[] =>
        countersOf(
          limit,
          limit.per.map(({ kind }): string => (kind === 'org' ? org : endpoint)),
        ),
      ),
    )
  return [orgOwner(org), ...named]
}

/** As the classifier reads it from a request. */
function readValue(part: KeyPart, typed: string, limit: Limit, policy: Policy): string {
  switch (part.kind) {
    case 'all':
    case 'org':
      return typed
    case 'caller':
      return resolveCaller(typed, policy)
    case 'ip':
      return networkOf(limit, parseNetwork(typed.replace(/^ip:/, ''))?.address ?? reject('Give an IP address.'))
    case 'endpoint':
      return [...policy.endpoints, policy.unmatched].some(({ name }): boolean => name === typed)
        ? typed
        : reject('Give an endpoint as `spillway check` names it.')
    case 'header': {
      // Node hands the gateway a header's bytes one character each.
      const sent = Buffer.from(typed).toString('latin1')
      return only(headerValues(part.name, { [part.name]: sent }, sent))
    }
    case 'cookie':
      return only(foldedValues(headField(part, { headers: { cookie: `${part.name}=${typed}` }, host: '', query: '' })))
    case 'body':
      return only([foldValue(typed)].filter(Boolean))
    default:
      return only(distinct([normalizeText(encodeURIComponent(typed))]))
  }
}

function only([value, another]: PartValues): string {
  return value !== undefined && another === undefined ? value : reject('Give one value for each part of the key.')
}

function reject(message: string): never {
  throw new ApiError(400, message)
}

/** For every tier and override that is counted apart, each with its ban. */
function countersOf(limit: Limit, values: readonly string[]): CounterName[] {
  const { per, terms, overrides } = limit
  const callerAt = per.findIndex(({ kind }): boolean => kind === 'caller')
  const parts = values.map((value, index): PartValues => (index === callerAt ? [] : [value]))
  const names = [terms, ...overrides.values()]
    .flatMap((byTier): Terms[] => [...byTier.values()])
    .flatMap(({ counter }): CounterName[] => counterNames(limit, parts, values[callerAt] ?? '', counter))
  const bySubject = new Map(names.map((name): [string, CounterName] => [name.subject, name]))
  return [...bySubject.values()].flatMap((name): CounterName[] => [name, { ...name, limit: banName(name.limit) }])
}
