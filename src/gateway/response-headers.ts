import type { IncomingHttpHeaders } from 'node:http'
import type { HeaderList } from './request-headers.ts'

const RATE_LIMIT_FIELDS = new Set([
  'ratelimit',
  'ratelimit-policy',
  'x-ratelimit-limit',
  'x-ratelimit-remaining',
  'x-ratelimit-reset',
])

const EXPOSED =
  'Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-Request-Id'

/** Appends the upstream's end-to-end headers. Where one of our limits applied, its own RateLimit fields give way. */
export function addUpstreamHeaders(list: HeaderList, headers: IncomingHttpHeaders, limited: boolean): void {
  for (const name in headers) {
    const value = headers[name]
    if (value === undefined || name === 'content-length' || name === 'trailer' || name === 'x-request-id') continue
    if (!limited || !RATE_LIMIT_FIELDS.has(name)) list.push(name, value)
  }
  // Last, because Node re-encodes a Content-Disposition that follows it, and then rejects a non-ASCII file name.
  const length = headers['content-length']
  if (length !== undefined) list.push('content-length', length)
}

/** Lets a page on a listed origin read an answer that the upstream, which handles CORS otherwise, never saw. */
export function addCorsHeaders(list: HeaderList, allowed: ReadonlySet<string>, origin: string | undefined): void {
  if (allowed.size === 0) return
  list.push('Vary', 'Origin')
  if (origin === undefined) return
  if (allowed.has(origin)) {
    list.push('Access-Control-Allow-Origin', origin, 'Access-Control-Allow-Credentials', 'true')
  } else if (allowed.has('*')) {
    list.push('Access-Control-Allow-Origin', '*')
  } else {
    return
  }
  list.push('Access-Control-Expose-Headers', EXPOSED)
}
