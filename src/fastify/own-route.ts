import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import { pipeline, Readable, Transform } from 'node:stream'
import type { FastifyReply } from 'fastify'
import { parsedPrompt } from '../engine/usage/prompt.ts'
import { type UsageRecord, usageRecordFor } from '../engine/usage/usage-record.ts'
import { type Outcome, outcomeOf } from '../shedding/work.ts'
import type { Exchange, Service } from './exchange.ts'
import { isEventStreamType } from './messages/event-streams.ts'
import { addRateLimitFields } from './messages/rate-limit-fields.ts'
import { copyRawWrites, copyWebPayload } from './response-copy.ts'

/** A charged request to one of the application's own routes, from its slot until its exit. */
export class OwnRoute implements Service {
  readonly #exchange: Exchange
  #usage: UsageRecord | undefined
  #stopCopying: (() => void) | undefined
  #state: 'charged' | 'waiting' | 'running' | 'answered' | 'over' = 'charged'
  #status = 0

  constructor(exchange: Exchange) {
    this.#exchange = exchange
    exchange.client.inviteBody()
  }

  takeTurn(proceed: () => void): void {
    const exchange = this.#exchange
    // Fastify runs the hook again for a handler that calls `callNotFound`.
    if (this.#state === 'running') proceed()
    if (this.#state !== 'charged') return
    this.#state = 'waiting'
    // A slot may come inside another request's `onSend`, whose answer should leave first.
    exchange.takeSlot(false, () => queueMicrotask(() => this.#run(proceed)))
  }

  /** Returns the payload to send: the same, or a stream of it that is read as it passes. */
  answering(reply: FastifyReply, payload: unknown): unknown {
    if (this.#state === 'answered' || this.#state === 'over') return payload
    const { request, admission } = this.#exchange
    const status = payload instanceof Response ? payload.status : reply.statusCode
    this.#stopCopying?.()
    const fields: OutgoingHttpHeaders = {}
    addRateLimitFields(fields, request.charges, admission.balances, undefined)
    reply.headers(fields)
    this.#sawHead(status, reply.getHeaders())

    const holdsSlot = payload instanceof Readable && request.endpoint.holdSlot && status < 500
    if (!holdsSlot && isEventStreamType(reply.getHeader('content-type'))) this.#becomeStream()
    else if (!holdsSlot) admission.release(outcomeOf(status))
    if (payload instanceof Readable) return holdsSlot || this.#usage?.readsBody ? this.#follow(payload) : payload
    if (!this.#usage?.readsBody) return payload
    if (typeof payload === 'string' || Buffer.isBuffer(payload)) this.#usage.sawChunk(Buffer.from(payload))
    return copyWebPayload(payload, this.#usage.sawChunk)
  }

  responseSent(): void {
    const { outgoing } = this.#exchange.client
    if (this.#state !== 'answered') this.#sawHead(outgoing.statusCode, outgoing.getHeaders())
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
    client.inContext(proceed)
    setImmediate(() => this.#noticeHijack())
  }

  /** A handler that takes over its response, for a WebSocket or for events, runs no `onSend` hook. */
  #noticeHijack(): void {
    const { incoming, outgoing, reply } = this.#exchange.client
    const hasBegun = outgoing.headersSent || (reply?.sent && incoming.headers.upgrade !== undefined)
    if (this.#state !== 'running' || outgoing.writableEnded || !hasBegun) return
    this.#sawHead(outgoing.statusCode, outgoing.getHeaders())
    this.#becomeStream()
  }

  #becomeStream(): void {
    const { admission } = this.#exchange
    admission.release('unmeasured')
    admission.countAsStream(true)
    this.#usage?.stopClock()
  }

  #sawHead(status: number, headers: OutgoingHttpHeaders | ReturnType<FastifyReply['getHeaders']>): void {
    const exchange = this.#exchange
    this.#state = 'answered'
    this.#status = status
    this.#usage ??= usageRecordFor(exchange.request, exchange.snapshot.observer)
    this.#usage?.sawHead(status, headers as IncomingHttpHeaders)
    exchange.admission.answered(status)
    exchange.report('answered', status)
  }

  #follow(payload: Readable): Readable {
    const transform = (chunk: Buffer, _encoding: string, pass: (error: null, chunk: Buffer) => void): void => {
      this.#exchange.admission.firstByte()
      this.#usage?.sawChunk(chunk)
      pass(null, chunk)
    }
    // Fastify hears of an error from the stream that it is given.
    return pipeline(payload, new Transform({ transform }), (): void => {})
  }

  #exit(outcome: Outcome, complete: boolean): void {
    const { admission } = this.#exchange
    const ran = this.#state === 'running' || this.#state === 'answered'
    if (this.#state === 'over') return
    this.#state = 'over'
    if (ran) admission.finish(outcome, this.#usage, complete)
    else admission.withdraw()
  }
}
