import { AsyncResource } from 'node:async_hooks'
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import type { Http2ServerRequest } from 'node:http2'
import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import type { Policy } from '../policy/model.ts'
import type { ClientConnection } from './client-connection.ts'
import { addCorsHeaders } from './messages/cors.ts'
import { type GrpcCall, grpcCallOf, grpcTrailers } from './messages/grpc.ts'
import { represent } from './messages/problem-formats.ts'
import type { Problem } from './messages/problems.ts'
import { requestId } from './messages/request-id.ts'

/** How long the rest of an unwanted body is read and dropped. Closing at once could destroy the answer in transit. */
const LINGER_MS = 5000
const SILENT_WAIT_SECONDS = 60

/** The client's side of one request. Every answer that Spillway gives or relays leaves through it. */
export class Responder {
  readonly incoming: IncomingMessage
  readonly outgoing: ServerResponse
  readonly connection: ClientConnection
  readonly policy: Policy
  readonly id: string
  readonly hasBody: boolean
  readonly grpc: GrpcCall | undefined
  /** Undefined until Fastify has routed the request. An answer before then is written straight to Node's response. */
  reply: FastifyReply | undefined
  /** Whether an answer is on its way, though a plugin's hook may still be holding it. */
  answered = false
  readonly #ordinal: number
  #context: AsyncResource | undefined
  #isInvited = false
  /** The body of a gRPC answer, which can be ended early with a status. */
  #messages: Readable | undefined

  constructor(incoming: IncomingMessage, outgoing: ServerResponse, connection: ClientConnection, policy: Policy) {
    this.incoming = incoming
    this.outgoing = outgoing
    this.connection = connection
    this.policy = policy
    this.#ordinal = ++connection.received
    this.id = requestId(incoming.headers['x-request-id'])
    this.hasBody = hasBody(incoming)
    this.grpc = connection.stream && grpcCallOf(incoming.headers)
  }

  get asksForWebSocket(): boolean {
    return this.incoming.headers.upgrade?.toLowerCase() === 'websocket'
  }

  /** A request resumes inside other requests' callbacks. Plugins that use `AsyncLocalStorage` must see its own context. */
  keepContext(): void {
    this.#context = new AsyncResource('spillway')
  }

  inContext(step: () => void): void {
    if (this.#context) this.#context.runInAsyncScope(step)
    else step()
  }

  /** What every answer's headers start from. */
  newHeaders(): OutgoingHttpHeaders {
    return { 'x-request-id': this.id }
  }

  /** The listener holds back the 100 until now, so that a client that asked first never sends a body that is refused. */
  inviteBody(): void {
    const { headers, httpVersion } = this.incoming
    if (this.#isInvited || headers.expect === undefined) return
    this.#isInvited = true
    if (httpVersion !== '1.0' && this.connection.accepted) this.outgoing.writeContinue()
  }

  /** Call it before any answer's head is written. */
  decideKeepAlive(): void {
    // Node would drop the answers to requests already pipelined behind one that closes the connection.
    if (this.connection.closing && this.connection.received === this.#ordinal) this.outgoing.shouldKeepAlive = false
  }

  /** Sends the reply, whose status and headers are set. */
  sendReply(given: Buffer | Readable | undefined): void {
    const reply = this.reply as FastifyReply
    // gRPC needs an answer with no body to end with its head, and Fastify sends that only for an empty stream.
    const payload = this.grpc ? (given ?? Readable.from([])) : given
    if (this.grpc && given instanceof Readable) this.#messages = given
    this.answered = true
    this.decideKeepAlive()
    if (this.#context) this.#context.runInAsyncScope(reply.send, reply, payload)
    else reply.send(payload)
  }

  /** An answer of Spillway's own. Its text must be Latin-1. */
  send(status: number, headers: OutgoingHttpHeaders, text?: string): void {
    if (this.reply) {
      this.reply.code(status).headers(headers)
      this.sendReply(text === undefined ? text : Buffer.from(text, 'latin1'))
    } else {
      this.#write(status, headers, text)
    }
    this.finish()
  }

  /** Once part of another answer has gone out, all that is left is to show that it is broken. */
  sendProblem(problem: Problem, headers = this.newHeaders(), retryAfterSeconds?: number): void {
    if (this.answered || this.outgoing.headersSent) {
      this.#breakOff(problem)
      return
    }
    if (this.grpc) {
      this.send(200, { ...headers, 'content-type': 'application/grpc', ...grpcTrailers(problem, retryAfterSeconds) })
      return
    }
    const { type, body, length } = represent(problem, this.incoming.headers, retryAfterSeconds)
    if (retryAfterSeconds !== undefined) this.#adviseWait(headers, retryAfterSeconds)
    addCorsHeaders(headers, this.policy.corsOrigins, this.incoming.headers.origin)
    headers['content-type'] = type
    headers['content-length'] = length
    this.send(problem.status, headers, body)
  }

  /** All of the answer has been handed over. A client may not take for ever to read it, or to send an unwanted body. */
  finish(): void {
    const { incoming, outgoing } = this
    // A pipelined answer with no socket yet waits for those before it, which have their own deadlines.
    // A stream's answer finishes only when its client has ended the stream too.
    if (outgoing.socket && (this.connection.stream || !(outgoing.writableEnded && outgoing.writableLength === 0))) {
      this.#cutUnless(outgoing, 'finish', this.policy.server.stallTimeoutMs)
    }
    if (this.hasBody && !incoming.complete) this.#cutUnless(incoming, 'end', LINGER_MS)
    if (this.hasBody) incoming.resume()
  }

  #breakOff(problem: Problem): void {
    const messages = this.#messages
    this.#messages = undefined
    if (messages) {
      this.outgoing.addTrailers(grpcTrailers(problem))
      messages.push(null)
      this.finish()
    } else {
      // In a later turn, so that what has been relayed is written first.
      setImmediate(() => this.connection.cut())
    }
  }

  #adviseWait(headers: OutgoingHttpHeaders, seconds: number): void {
    headers['retry-after'] = `${seconds}`
    // OpenAI's SDK and its relatives would sleep for all of it, days if need be, and tell their caller nothing.
    if (seconds > SILENT_WAIT_SECONDS && 'x-stainless-lang' in this.incoming.headers)
      headers['x-should-retry'] = 'false'
  }

  /** Node joins text to the head, so the answer is one plain write. `end(text)` would gather two. */
  #write(status: number, headers: OutgoingHttpHeaders, text: string | undefined): void {
    const { outgoing } = this
    this.answered = true
    this.decideKeepAlive()
    if (this.connection.stream) {
      // With no `writeHead`, an answer that has no body ends with its head.
      outgoing.statusCode = status
      for (const [name, value] of Object.entries(headers)) if (value !== undefined) outgoing.setHeader(name, value)
      outgoing.end(this.incoming.method === 'HEAD' ? undefined : text, 'latin1')
      return
    }
    outgoing.writeHead(status, headers)
    outgoing.socket?.cork()
    if (text !== undefined) outgoing.write(text, 'latin1')
    outgoing.socket?.uncork()
    outgoing.end()
  }

  #cutUnless(message: IncomingMessage | ServerResponse, event: 'end' | 'finish', withinMs: number): void {
    const timer = setTimeout(() => this.connection.cut(), withinMs).unref()
    const spare = (): void => clearTimeout(timer)
    message.once(event, spare).once('close', spare)
  }
}

export function hasBody(incoming: IncomingMessage | Http2ServerRequest): boolean {
  const { headers } = incoming
  if (headers['content-length'] !== undefined) return Number(headers['content-length']) > 0
  return 'stream' in incoming ? !incoming.stream.endAfterHeaders : headers['transfer-encoding'] !== undefined
}
