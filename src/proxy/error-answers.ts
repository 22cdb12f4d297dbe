import { STATUS_CODES } from 'node:http'
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify'
import { begunFor } from '../fastify/hooks.ts'
import { INTERNAL_ERROR, PROBLEM_TYPE, problem } from '../fastify/messages/problems.ts'
import type { Snapshot } from '../fastify/snapshot.ts'

const UNAVAILABLE = problem(503, 'The gateway cannot take this request now.')
/** All that is kept of the headers of an answer that failed on its way out. The rest may be an upstream's. */
const KEPT_HEADER = /^(?:access-control-.*|vary)$/

/** The body with which each reply has answered an error. */
const bodies = new WeakMap<FastifyReply, Buffer>()

/** A plugin's 4xx is meant for the client. Any other error is for the operator alone, though a 503 stays one. */
export function answerError(
  error: FastifyError & { headers?: Record<string, string> },
  request: FastifyRequest,
  reply: FastifyReply,
  { log }: Snapshot,
): void {
  if (begunFor(request.raw)?.client.answered)
    for (const name in reply.getHeaders()) if (!KEPT_HEADER.test(name)) reply.removeHeader(name)
  reply.header('x-request-id', request.id)
  if (request.raw.httpVersionMajor === 1) reply.raw.statusMessage = ''
  const { statusCode = 500, code, message, headers = {} } = error
  if (statusCode >= 400 && statusCode < 500) {
    reply.code(statusCode).headers(headers).type('application/json; charset=utf-8')
    send(reply, JSON.stringify({ statusCode, code, error: STATUS_CODES[statusCode], message }))
    return
  }
  log.error({ err: error, requestId: request.id }, 'a request failed unexpectedly')
  const { status, body } = statusCode === 503 ? UNAVAILABLE : INTERNAL_ERROR
  send(reply.code(status).type(PROBLEM_TYPE), body)
}

function send(reply: FastifyReply, body: string): void {
  const bytes = Buffer.from(body)
  bodies.set(reply, bytes)
  reply.send(bytes)
}

/** The first `onSend` hook. When a later one throws on an error's answer too, Fastify would send that error's message. */
export function hideSecondError(
  request: FastifyRequest,
  reply: FastifyReply,
  payload: unknown,
  done: () => void,
): void {
  if ((bodies.get(reply) ?? payload) === payload) {
    done()
    return
  }
  const { status, body } = INTERNAL_ERROR
  reply.hijack().raw.writeHead(status, { 'content-type': PROBLEM_TYPE, 'x-request-id': request.id }).end(body)
}
