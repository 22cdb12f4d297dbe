import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import type { FastifyReply } from 'fastify'
import type { Refusal } from '../engine/refusal.ts'
import { parsedPrompt } from '../engine/usage/prompt.ts'
import { type UsageRecord, usageRecordFor } from '../engine/usage/usage-record.ts'
import { type Outcome, outcomeOf } from '../shedding/work.ts'
import type { Exchange, Service } from './exchange.ts'
import { isEventStreamType } from './messages/event-streams.ts'
import { addRateLimitFields } from './messages/rate-limit-fields.ts'
import { readUpstreamLimits } from './messages/upstream-limits.ts'
import { copyRawWrites, copyStreamed, discardStreamed, isStreamed } from './response-copy.ts'

/** How often a running handler is looked at, to see whether its time has become the client's. */
const LOOK_MS = 250

/** A charged request to one of the application's own routes, from its slot until its exit. */
export class OwnRoute implements Service {
  readonly #exchange: Exchange
  #usage: UsageRecord | undefined
  #stopCopying: (() => void) | undefined
  #state: 'charged' | 'waiting' | 'running' | 'answered' | 'over' = 'charged'
  #status = 0
  #nextLook: NodeJS.Timeout | undefined

  constructor(exchange: Exchange) {
    this.#exchange = exchange
    exchange.client.inviteBody()
  }

  takeTurn(proceed: () => void): void {
    const exchange = this.#exchange
    if (this.#state === 'charged') {
      this.#state = 'waiting'
      // A slot may come inside another request's `onSend`, whose answer should leave first.
      exchange.takeSlot(exchange.client.asksForWebSocket, () => queueMicrotask(() => this.#run(proceed)))
    } else if (exchange.phase !== 'closed') {
      // Fastify runs the hook again for `callNotFound`, which an error handler may call after `onSend`.
      proceed()
    }
  }

  /** Sends a refusal in place of a payload that is one event stream too many. */
  shedsPayload(reply: FastifyReply, payload: unknown): boolean {
    if (this.#state !== 'running' || !isStreamed(payload)) return false
    const refusal = this.#refusalOfEvents(statusOf(reply, payload), headersOf(reply, payload))
    if (!refusal) return false
    discardStreamed(payload)
    reply.removeHeader('content-encoding').removeHeader('transfer-encoding')
    this.#exchange.refused(refusal)
    return true
  }

  /** Returns the payload to send: the same, or a stream of it that is read as it passes. */
  answering(reply: FastifyReply, payload: unknown): unknown {
    // It has been answered before its turn, as by `handlerTimeout`, and so costs nothing.
    if (this.#state === 'waiting') this.cancel()
    if (this.#state === 'answered' || this.#state === 'over') return payload
    const { request, admission } = this.#exchange
    this.#stopCopying?.()
    const status = statusOf(reply, payload)
    const headers = headersOf(reply, payload)
    const fields: OutgoingHttpHeaders = {}
    const theirs = readUpstreamLimits(status, headers, request.charges)
    addRateLimitFields(fields, request.charges, admission.balances, undefined, theirs)
    reply.headers(fields)
    this.#sawHead(status, headers)

    const streams = isStreamed(payload)
    const holdsSlot = streams && request.endpoint.holdSlot && status < 500
    if (!holdsSlot && isEventStreamType(headers['content-type'])) this.#becomeStream()
    else if (!holdsSlot) admission.release(outcomeOf(status))
    if (streams && (holdsSlot || this.#usage?.readsBody)) return copyStreamed(payload, (chunk) => this.#sawChunk(chunk))
    if (this.#usage?.readsBody && (typeof payload === 'string' || Buffer.isBuffer(payload)))
      this.#usage.sawChunk(Buffer.from(payload))
    return payload
  }

  responseSent(): void {
    const { outgoing } = this.#exchange.client
    if (this.#state === 'over') this.#exchange.report('answered', outgoing.statusCode)
    else if (this.#state !== 'answered') this.#sawHead(outgoing.statusCode, outgoing.getHeaders())
    this.#exit(outcomeOf(this.#status), true)
    this.#exchange.close()
  }

  clientLeft(): void {
    this.#noticeHijack()
    this.#exit('abandoned', false)
    this.#exchange.report('abandoned', this.#status)
    this.#exchange.close()
  }

  cancel(): void {
    this.#exit('unmeasured', false)
  }

  #run(proceed: () => void): void {
    const { client, request, snapshot } = this.#exchange
    if (this.#state !== 'waiting') return
    this.#state = 'running'
    const prompt = parsedPrompt(request, client.reply?.request.body, client.incoming.headers)
    this.#usage = usageRecordFor(request, snapshot.observer, prompt)
    if (this.#usage?.readsBody) this.#stopCopying = copyRawWrites(client.outgoing, this.#usage.sawChunk)
    // Node keeps what is given to `writeHead` only if a header is set already, and a hijacked stream's type now matters.
    if (!snapshot.controller.hasRoomForStream(request.upstream) && client.outgoing.getHeaderNames().length === 0)
      client.outgoing.setHeader('x-request-id', client.id)
    client.inContext(proceed)
    setImmediate(() => this.#watch())
  }

  /** Nothing tells when a handler takes over its response, or that it is waiting for its client. */
  #watch(): void {
    this.#noticeHijack()
    if (this.#state !== 'running') return
    if (this.#nextLook) this.#noticeUpload()
    this.#nextLook = setTimeout(() => this.#watch(), LOOK_MS).unref()
  }

  /** A handler that reads the body itself, as with @fastify/multipart, runs at its client's pace. */
  #noticeUpload(): void {
    const { client, admission } = this.#exchange
    const { complete, readableEnded } = client.incoming
    if (client.hasBody && !complete && !readableEnded && !admission.openStream()) admission.release('unmeasured')
  }

  /** A handler that takes over its response, for a WebSocket or for events, runs no `onSend` hook. */
  #noticeHijack(): void {
    const { incoming, outgoing, reply } = this.#exchange.client
    const hasBegun = outgoing.headersSent || (reply?.sent && incoming.headers.upgrade !== undefined)
    if (this.#state !== 'running' || outgoing.writableEnded || !hasBegun) return
    const refusal = this.#refusalOfEvents(outgoing.statusCode, outgoing.getHeaders() as IncomingHttpHeaders)
    if (refusal) {
      this.#exchange.refused(refusal)
    } else {
      this.#sawHead(outgoing.statusCode, outgoing.getHeaders())
      this.#becomeStream()
    }
  }

  /** Events that nobody asked for show only in the answer's head. Their handler has run, so their charge stands. */
  #refusalOfEvents(status: number, headers: IncomingHttpHeaders): Refusal | undefined {
    const { request, admission } = this.#exchange
    if (request.endpoint.holdSlot || !isEventStreamType(headers['content-type'])) return undefined
    const refusal = admission.openStream()
    if (refusal) this.#usage?.sawHead(status, headers)
    return refusal
  }

  #becomeStream(): void {
    const { admission } = this.#exchange
    admission.release('unmeasured')
    admission.countAsStream(true)
    this.#usage?.stopClock()
  }

  #sawHead(status: number, headers: OutgoingHttpHeaders): void {
    const exchange = this.#exchange
    this.#state = 'answered'
    this.#status = status
    this.#usage ??= usageRecordFor(exchange.request, exchange.snapshot.observer)
    this.#usage?.sawHead(status, headers as IncomingHttpHeaders)
    exchange.admission.answered(status)
    exchange.report('answered', status)
  }

  #sawChunk(chunk: Uint8Array): void {
    this.#exchange.admission.firstByte()
    this.#usage?.sawChunk(chunk)
  }

  #exit(outcome: Outcome, complete: boolean): void {
    const { admission } = this.#exchange
    const ran = this.#state === 'running' || this.#state === 'answered'
    if (this.#state === 'over') return
    this.#state = 'over'
    clearTimeout(this.#nextLook)
    if (ran) admission.finish(outcome, this.#usage, complete)
    else admission.withdraw()
  }
}

function statusOf(reply: FastifyReply, payload: unknown): number {
  return payload instanceof Response ? payload.status : reply.statusCode
}

function headersOf(reply: FastifyReply, payload: unknown): IncomingHttpHeaders {
  const headers = reply.getHeaders() as IncomingHttpHeaders
  return payload instanceof Response ? Object.assign(headers, Object.fromEntries(payload.headers)) : headers
}
