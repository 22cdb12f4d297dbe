import type { OutgoingHttpHeaders } from 'node:http'
import type { Admission } from '../engine/admission.ts'
import type { Refusal } from '../engine/refusal.ts'
import type { Classified } from '../engine/request.ts'
import { Batcher } from './batcher.ts'
import type { Problem } from './messages/problems.ts'
import { addNothingRemaining, addRateLimitFields, addRateLimitPolicy } from './messages/rate-limit-fields.ts'
import type { Responder } from './responder.ts'

/** What refusing needs of an exchange. */
interface Refused {
  readonly client: Responder
  readonly request: Classified
  readonly admission: Admission
  close(): void
  crashed(error: unknown): void
}

const unrouted = new Batcher(send, process.nextTick)

/** Call it before the request is cancelled, which may forget its balances. */
export function refusalHeaders(exchange: Refused, refusal: Refusal, { status }: Problem): OutgoingHttpHeaders {
  const { client, request, admission } = exchange
  const headers = client.newHeaders()
  const counted = addRateLimitFields(headers, request.charges, admission.balances, refusal.retryAfterSeconds)
  if (!counted && refusal.reason !== 'denied') addRateLimitPolicy(headers, request.charges)
  if (!counted && status === 429) addNothingRemaining(headers, refusal.retryAfterSeconds ?? 0)
  return headers
}

/** Sends it and closes the exchange. Those that Fastify has not routed are sent together, which is cheaper. */
export function sendRefusal(exchange: Refused, answer: Problem, headers: OutgoingHttpHeaders, seconds?: number): void {
  const { connection, reply } = exchange.client
  // Holding one of several pipelined requests would not slow their client.
  const pacer = connection.open.length === 1 ? connection.accepted?.pacer : undefined
  if (pacer?.mustHold()) pacer.hold(() => send(exchange, answer, headers, seconds))
  else if (reply) send(exchange, answer, headers, seconds)
  else unrouted.add(exchange, answer, headers, seconds)
}

function send(exchange: Refused, answer: Problem, headers: OutgoingHttpHeaders, retryAfterSeconds?: number): void {
  try {
    exchange.client.sendProblem(answer, headers, retryAfterSeconds)
    exchange.close()
  } catch (error) {
    exchange.crashed(error)
  }
}
