import { type IncomingHttpHeaders, type OutgoingHttpHeaders, STATUS_CODES } from 'node:http'
import type { Exchange } from '../../fastify/exchange.ts'
import { EXPOSED } from '../../fastify/messages/cors.ts'
import { addRateLimitFields } from '../../fastify/messages/rate-limit-fields.ts'
import { readUpstreamLimits } from '../../fastify/messages/upstream-limits.ts'
import type { Responder } from '../../fastify/responder.ts'

export interface UpstreamHead {
  readonly status: number
  readonly reason: string
  readonly headers: IncomingHttpHeaders
}

/** Node's own 16 KiB is too little for services that set many cookies. */
export const MAX_RESPONSE_HEADER_BYTES = 128 * 1024

const EXPOSE = 'access-control-expose-headers'
const NEVER_JOINED = new Set(['set-cookie', 'www-authenticate'])
const TRAILING_SPACE = /(?<![ \t])[ \t]+$/
const PLAIN_TEXT = /^[\x20-\x7e]+$/

/** Turns the end-to-end headers of the upstream's answer into the client's, in place. */
export function rewriteForClient(
  headers: IncomingHttpHeaders,
  status: number,
  { client, request: { charges }, admission }: Exchange,
): OutgoingHttpHeaders {
  const theirs = charges.length > 0 ? readUpstreamLimits(status, headers, charges) : undefined
  const limited = addRateLimitFields(headers, charges, admission.balances, undefined, theirs)
  headers['x-request-id'] = client.id
  if (headers.trailer !== undefined) delete headers.trailer
  if (pageMayRead(client, headers, limited)) headers[EXPOSE] = joined(headers[EXPOSE], EXPOSED)
  if (client.connection.stream) fitForHttp2(headers, status)
  // A plugin's answer may vary too, as that of @fastify/cors does by origin.
  if (headers.vary !== undefined) headers.vary = joined(client.reply?.getHeader('vary'), headers.vary)
  if (headers['content-disposition'] === undefined || headers['content-length'] === undefined) return headers
  // Node re-encodes a Content-Disposition that follows the length, and then rejects a non-ASCII file name.
  const { 'content-length': length, ...others } = headers
  return { ...others, 'content-length': length }
}

/** Sets what the proxy's options cannot. */
export function finishHead({ incoming, outgoing, reply, connection }: Responder, head: UpstreamHead): void {
  if (incoming.httpVersionMajor !== 1) return
  if (head.reason !== STATUS_CODES[head.status] && PLAIN_TEXT.test(head.reason)) outgoing.statusMessage = head.reason
  // The proxy would close after an early answer, and the rest of the upload could then destroy that answer in transit.
  if (!incoming.complete && outgoing.shouldKeepAlive && !connection.closing) reply?.header('connection', 'keep-alive')
}

/** Mends what HTTP/1.1 clients overlook, and Node or an HTTP/2 client takes for a fatal error. */
function fitForHttp2(headers: IncomingHttpHeaders, status: number): void {
  if (status === 204) delete headers['content-length']
  for (const [name, value] of Object.entries(headers)) {
    if (typeof value === 'string') headers[name] = trimmed(value)
    else if (Array.isArray(value)) headers[name] = repeated(name, value.map(trimmed))
  }
}

/** Node refuses to send many headers twice, such as the two `nosniff` of a service and its own proxy. */
function repeated(name: string, values: string[]): string | string[] | undefined {
  if (NEVER_JOINED.has(name)) return values
  // A browser takes the last type, and Fastify would replace a list of them.
  return name === 'content-type' ? values.at(-1) : [...new Set(values)].join(', ')
}

function trimmed(value: string): string {
  return value.replace(TRAILING_SPACE, '')
}

function joined(first: unknown, second: string): string {
  return first ? `${first}, ${second}` : second
}

/** Where the policy lists no origins, a page that the upstream lets read an answer may read its allowance too. */
function pageMayRead({ policy, incoming }: Responder, headers: IncomingHttpHeaders, limited: boolean): boolean {
  const allowed = policy.corsOrigins
  if (allowed.size === 0) return limited && headers['access-control-allow-origin'] !== undefined
  const { origin } = incoming.headers
  return origin !== undefined && (allowed.has(origin) || allowed.has('*'))
}
