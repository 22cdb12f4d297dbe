import type { OutgoingHttpHeaders } from 'node:http'

export const EXPOSED =
  'Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-Request-Id'

/** Lets a page on a listed origin read an answer that the upstream, which handles CORS otherwise, never saw. */
export function addCorsHeaders(headers: OutgoingHttpHeaders, allowed: ReadonlySet<string>, origin?: string): void {
  if (allowed.size === 0) return
  headers.vary = 'Origin'
  if (origin === undefined || !(allowed.has(origin) || allowed.has('*'))) return
  headers['access-control-allow-origin'] = allowed.has(origin) ? origin : '*'
  if (allowed.has(origin)) headers['access-control-allow-credentials'] = 'true'
  headers['access-control-expose-headers'] = EXPOSED
}
