import type { IncomingMessage } from 'node:http'
import type { Exchange } from '../fastify/exchange.ts'
import * as problems from '../fastify/messages/problems.ts'
import { screenStream } from './screen-stream.ts'

/** Pipelining would otherwise let one connection open any number of requests. */
const MAX_OPEN_PER_CONNECTION = 128
/** A name or an address, perhaps with a port (RFC 3986), less the comma with which a proxy joins two. It may be empty. */
const HOST = /^(?:[\w.~%!$&'()*+;=-]*|\[[\w:.%~-]+\])(?::\d*)?$/
const ECHOED = ['host', 'via', 'max-forwards']

/** Does a proxy's duties that need no policy decision. Returns whether the request goes on. */
export function screen(exchange: Exchange): boolean {
  const { connection, incoming, hasBody, policy } = exchange.client
  const { headers } = incoming
  const coding = hasBody ? headers['transfer-encoding'] : undefined
  connection.forwardsForOthers ||= cameThroughProxy(incoming)
  if (connection.stream && !screenStream(exchange)) return false
  if (connection.surplus) {
    exchange.reject('too_many_connections', problems.TOO_MANY_CONNECTIONS)
  } else if (connection.open.length > MAX_OPEN_PER_CONNECTION) {
    exchange.reject('too_many_connections', problems.TOO_MANY_PIPELINED)
  } else if (!hasValidHost(incoming)) {
    exchange.reject('malformed', problems.BAD_HOST)
  } else if (expectsTheUnknown(incoming)) {
    exchange.reject('malformed', problems.UNKNOWN_EXPECTATION)
  } else if (coding !== undefined && coding.toLowerCase() !== 'chunked') {
    exchange.reject('malformed', problems.UNKNOWN_CODING)
  } else if (hasBody && Number(headers['content-length']) > policy.server.maxBodyBytes) {
    exchange.reject('body_too_large', problems.bodyTooLarge(policy.server.maxBodyBytes))
  } else if ((exchange.target === '*' && incoming.method === 'OPTIONS') || maxForwardsOf(incoming) === 0) {
    answerAsRecipient(exchange)
  }
  return exchange.phase !== 'closed'
}

/** How many more times it may be forwarded. Only OPTIONS and TRACE count their hops (RFC 9110 §7.6.2). */
export function maxForwardsOf({ method, headers }: IncomingMessage): number | undefined {
  if (method !== 'OPTIONS' && method !== 'TRACE') return undefined
  const written = String(headers['max-forwards'])
  return /^\d+$/.test(written) ? Math.min(Number(written), Number.MAX_SAFE_INTEGER) : undefined
}

/** Node keeps the first of two Host lines, and a proxy in front may have acted on the other (RFC 9112 §3.2). */
function hasValidHost({ rawHeaders, headers, httpVersion }: IncomingMessage): boolean {
  let lines = 0
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index] as string
    if (name.length === 4 && (name === 'Host' || name.toLowerCase() === 'host')) lines++
  }
  return (lines === 1 || (lines === 0 && httpVersion !== '1.1')) && HOST.test(headers.host ?? '')
}

/** HTTP/1.0 has no expectations, so there the header means nothing. */
function expectsTheUnknown({ headers: { expect }, httpVersion }: IncomingMessage): boolean {
  return expect !== undefined && httpVersion !== '1.0' && !/\b100-continue\b/i.test(expect)
}

function cameThroughProxy({ headers }: IncomingMessage): boolean {
  return (headers['x-forwarded-for'] ?? headers.via ?? headers.forwarded ?? headers['x-real-ip']) !== undefined
}

/** For an `OPTIONS` or `TRACE` that is addressed to the gateway. The echo leaves out headers that may be secret. */
function answerAsRecipient(exchange: Exchange): void {
  const { client, target } = exchange
  const { method, httpVersion, headers } = client.incoming
  exchange.cancel()
  if (method === 'OPTIONS') {
    client.send(204, client.newHeaders())
  } else {
    const lines = ECHOED.filter((name) => name in headers).map((name) => `${name}: ${headers[name]}\r\n`)
    const echo = `${method} ${target} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`
    const about = { 'content-type': 'message/http', 'x-content-type-options': 'nosniff', 'content-length': echo.length }
    client.send(200, { ...client.newHeaders(), ...about }, echo)
  }
  exchange.close()
}
