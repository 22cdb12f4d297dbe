import { KNOWN_METHODS } from '../engine/classify/method.ts'
import type { Exchange } from '../fastify/exchange.ts'
import * as problems from '../fastify/messages/problems.ts'

/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1

/** Refuses on an HTTP/2 stream what Node's HTTP/1 parser refuses by itself. Returns whether the request goes on. */
export function screenStream(exchange: Exchange): boolean {
  const { incoming, policy, grpc } = exchange.client
  const { method = '', rawHeaders } = incoming
  const { maxHeaderBytes } = policy.server
  if (method === 'CONNECT') {
    exchange.reject('malformed', problems.NO_CONNECT)
  } else if (!KNOWN_METHODS.has(method)) {
    exchange.reject('malformed', problems.UNKNOWN_METHOD)
  } else if (rawHeaders.reduce((bytes, text): number => bytes + text.length, 0) > maxHeaderBytes) {
    exchange.reject('headers_too_large', problems.headersTooLarge(maxHeaderBytes))
  } else if (grpc?.deadlineAtMs !== undefined) {
    endAtDeadline(exchange, grpc.deadlineAtMs - performance.now())
  }
  return exchange.phase !== 'closed'
}

/** A gRPC client has left once its deadline has passed, whether or not its cancellation has come. */
function endAtDeadline(exchange: Exchange, leftMs: number): void {
  if (leftMs > MAX_TIMER_MS) return
  const { client } = exchange
  const expire = (): void => {
    if (exchange.phase === 'closed') return
    client.connection.abandonAll()
    client.sendProblem(problems.DEADLINE_PASSED)
  }
  const timer = setTimeout(expire, Math.max(0, leftMs))
  client.outgoing.once('close', () => clearTimeout(timer))
}
