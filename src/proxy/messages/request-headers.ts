import type { IncomingHttpHeaders } from 'node:http'
import type { Classified } from '../../engine/request.ts'
import type { Responder } from '../../fastify/responder.ts'
import type { Priority } from '../../policy/priority.ts'
import { maxForwardsOf } from '../screen.ts'

/** Dropped, or written afresh below. Hop-by-hop headers are gone before this. */
const REWRITTEN = new Set([
  'baggage',
  'expect',
  'host',
  'proxy-authorization',
  'te',
  'trailer',
  'via',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-port',
  'x-forwarded-proto',
  'x-priority',
  'x-request-id',
  'x-spillway-caller',
  'x-spillway-org',
  'x-spillway-tier',
])

/** Other ways to claim an address, a scheme or a path, which frameworks believe of a proxy. */
const TRUSTED_ONLY = new Set([
  'forwarded',
  'x-forwarded-prefix',
  'x-forwarded-protocol',
  'x-forwarded-scheme',
  'x-forwarded-server',
  'x-forwarded-ssl',
  'x-original-url',
  'x-real-ip',
  'x-rewrite-url',
])

export const HOP_BY_HOP = /^(?:connection|keep-alive|transfer-encoding|upgrade|proxy-connection|http2-settings)$/
const NOT_VISIBLE_ASCII = /[^\x21-\x24\x26-\x7e]+/g

/** Turns the client's end-to-end headers into the upstream's, in place. */
export function rewriteForUpstream(headers: IncomingHttpHeaders, request: Classified, client: Responder): void {
  const { connection, incoming } = client
  const { caller, priority } = request
  const { baggage, via } = headers
  const claimed = request.trustedPeer ? headers : undefined
  const chain = claimed?.['x-forwarded-for']
  const scheme = claimed?.['x-forwarded-proto']
  const forwardedHost = claimed?.['x-forwarded-host'] ?? incoming.headers.host
  // A trusted proxy that names the scheme but no port means that scheme's own port, not ours.
  const port = claimed?.['x-forwarded-port'] ?? (scheme ? undefined : connection.port)
  const maxForwards = maxForwardsOf(incoming)
  const hop = incoming.httpVersion === '1.1' ? '1.1 spillway' : `${incoming.httpVersion} spillway`
  for (const name in headers) if (!passes(name, request)) headers[name] = undefined

  headers.host = (request.upstream.host ?? incoming.headers.host) || undefined
  headers['x-forwarded-host'] = forwardedHost || undefined
  headers['x-forwarded-port'] = port
  headers['x-forwarded-for'] = chain ? `${chain}, ${connection.peer}` : connection.peer
  headers['x-forwarded-proto'] = scheme ?? connection.scheme
  headers['x-request-id'] = client.id
  headers['x-priority'] = priority
  headers['x-spillway-caller'] = asHeaderText(caller.id)
  headers['x-spillway-tier'] = caller.tier.name
  headers.baggage = baggageWith(priority, baggage)
  headers.via = via ? `${via}, ${hop}` : hop
  if (caller.org !== undefined) headers['x-spillway-org'] = asHeaderText(caller.org)
  if (maxForwards) headers['max-forwards'] = `${maxForwards - 1}`
}

/** A service may read trailers as headers, so they say nothing that the client's headers could not. */
export function trailersForUpstream(trailers: IncomingHttpHeaders, request: Classified): IncomingHttpHeaders {
  const isKept = ([name]: [string, unknown]): boolean => passes(name, request) && !HOP_BY_HOP.test(name)
  return Object.fromEntries(Object.entries(trailers).filter(isKept))
}

/** Percent-encodes `%` and all but visible ASCII, so that no two ids read the same. */
function asHeaderText(text: string): string {
  return text.replace(NOT_VISIBLE_ASCII, (run) => encodeURIComponent(Buffer.from(run).toString()))
}

function passes(name: string, request: Classified): boolean {
  if (REWRITTEN.has(name) || request.forbiddenHeaders.includes(name)) return false
  if (!request.trustedPeer && TRUSTED_ONLY.has(name)) return false
  // CGI, WSGI and Rack read `x_priority` as `x-priority`.
  return !name.includes('_') || passes(name.replaceAll('_', '-'), request)
}

const ONLY_PRIORITY: Readonly<Record<Priority, string>> = {
  critical: 'priority=critical',
  interactive: 'priority=interactive',
  background: 'priority=background',
  bulk: 'priority=bulk',
}

/** Ours goes first, because a reader that truncates baggage drops members from the end. */
function baggageWith(priority: Priority, baggage: string | string[] | undefined): string {
  if (!baggage) return ONLY_PRIORITY[priority]
  const others = String(baggage)
    .split(',')
    .map((member) => member.trim())
    .filter((member) => member !== '' && !/^priority\s*=/i.test(member))
  return [ONLY_PRIORITY[priority], ...others].join(',')
}
