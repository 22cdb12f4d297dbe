import { METHODS } from 'node:http'
import { type Headers, headerValue } from '../../identity/headers.ts'
import { normalizeText } from '../../policy/matching/target.ts'
import type { Policy } from '../../policy/model.ts'
import type { RequestFacts } from '../request.ts'

/** CGI and its heirs read `_` and `.` in a header's name as `-`. */
const OVERRIDE_HEADER = /^x[-_.](?:http[-_.]method(?:[-_.]override)?|method[-_.]override)$/
const X = 120

/** `_method=`, however it is encoded. PHP drops spaces before a name and reads `.` as `_`. */
export const OVERRIDE_NAME =
  String.raw`(?<=^|[&;])(?:\+|%20)*(?:[_.]|%5f|%2e)(?:m|%[46]d)(?:e|%[46]5)(?:t|%[57]4)(?:h|%[46]8)(?:o|%[46]f)` +
  String.raw`(?:d|%[46]4)(?:(?:\[|%5b|%00)[^=&;]{0,32})?=`
const OVERRIDE_PARAMETER = new RegExp(`${OVERRIDE_NAME}([^&;#]*)`, 'gi')

export const KNOWN_METHODS = new Set(METHODS)
const NONE: readonly string[] = []

/** The other methods that a framework may take this request for. Some honour an override on any method, not only POST. */
export function overridingMethods({ method, headers }: RequestFacts, query: string): readonly string[] {
  let written = overrideHeaders(headers)
  if (query !== '' && query.search(OVERRIDE_PARAMETER) >= 0) {
    const values = [...query.matchAll(OVERRIDE_PARAMETER)].map(([, value = '']): string => normalizeText(value))
    written = [...written, ...values]
  }
  return written.length === 0 ? NONE : methodsIn(written, method)
}

/** The methods, other than the request's own, that these values of overrides name. */
export function methodsIn(written: readonly string[], method: string): string[] {
  const words = new Set(
    written
      .join()
      .toUpperCase()
      .split(/[^A-Z-]+/),
  )
  return [...words].filter((word): boolean => word !== method && KNOWN_METHODS.has(word))
}

/** The methods that a policy's limits may treat apart from POST, and a stand-in for all others. Empty if none do. */
export function methodsApart({ endpoints, limits }: Policy): readonly string[] {
  const patterns = [
    ...endpoints.map(({ pattern }) => pattern),
    ...limits.flatMap(({ match = [], except }) => [...match, ...except]),
  ]
  const named = new Set([
    ...patterns.flatMap((pattern): string | [] => pattern?.method ?? []),
    ...limits.flatMap(({ costByMethod }): string[] => [...costByMethod.keys()]),
  ])
  return named.size === 0 || limits.length === 0 ? NONE : [...named, '*'].filter((method): boolean => method !== 'POST')
}

function overrideHeaders(headers: Headers): readonly string[] {
  let values = NONE
  for (const name in headers) {
    if (name.charCodeAt(0) === X && OVERRIDE_HEADER.test(name)) values = [...values, headerValue(headers, name) ?? '']
  }
  return values
}

/** The method that a CORS preflight asks about, or undefined for any other request. */
export function preflightMethod({ method, headers }: RequestFacts): string | undefined {
  if (method !== 'OPTIONS' || headers.origin === undefined) return undefined
  // A browser sends neither a body nor the headers of the call that it announces.
  if (headers['transfer-encoding'] !== undefined || (headers['content-length'] ?? '0') !== '0') return undefined
  if (overrideHeaders(headers).length > 0) return undefined
  return headerValue(headers, 'access-control-request-method')?.toUpperCase()
}

/** A preflight has the URL of the call that it announces, and some frameworks would act on the `_method` in it. */
export function withoutOverride(target: string): string {
  const queryAt = target.indexOf('?') + 1
  return queryAt === 0 ? target : target.slice(0, queryAt) + target.slice(queryAt).replace(OVERRIDE_PARAMETER, '')
}
