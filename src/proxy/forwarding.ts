import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import { readableEncodings } from '../engine/usage/content-coding.ts'
import { type Prompt, parsedPrompt } from '../engine/usage/prompt.ts'
import { type UsageRecord, usageRecordFor } from '../engine/usage/usage-record.ts'
import { Batcher } from '../fastify/batcher.ts'
import type { Exchange, Service } from '../fastify/exchange.ts'
import { TOO_SLOW, UNREACHABLE } from '../fastify/messages/problems.ts'
import { addRateLimitFields } from '../fastify/messages/rate-limit-fields.ts'
import type { Outcome } from '../shedding/work.ts'
import { RequestBody } from './body/request-body.ts'
import { rewriteForUpstream } from './messages/request-headers.ts'
import type { UpstreamHead } from './messages/response-headers.ts'
import type { Call, ResponseCallback, UpstreamDispatcher } from './upstream/dispatcher.ts'
import { Http1Call } from './upstream/http1-call.ts'
import { Http2Call } from './upstream/http2-call.ts'
import { ReplicaChoice } from './upstream/replica-choice.ts'
import type { CallListener, UpstreamCall } from './upstream/upstream-call.ts'
import type { Upstreams } from './upstream/upstreams.ts'
import { type AnswerOwner, UpstreamAnswer } from './upstream-answer.ts'

/** A charged request on its way to an upstream: its slot, its replica, its call, and its one exit. */
export class Forwarding implements Service, Call, CallListener, AnswerOwner {
  static readonly #sendings = new Batcher(
    (forwarding: Forwarding, options: Dispatcher.RequestOptions) => forwarding.#send(options),
    process.nextTick,
  )

  readonly exchange: Exchange
  readonly call: UpstreamCall
  usage: UsageRecord | undefined
  answer: UpstreamAnswer | undefined
  readonly #choice: ReplicaChoice
  readonly #proxy: () => void
  #body: RequestBody | undefined
  #prompt: Prompt | undefined
  #respond!: ResponseCallback
  #over = false

  /** `proxy` hands the request to @fastify/http-proxy, which calls the methods below in their order. */
  constructor(exchange: Exchange, upstreams: Upstreams, proxy: () => void) {
    this.exchange = exchange
    this.#choice = new ReplicaChoice(exchange, upstreams.replicasOf(exchange.request.upstream))
    this.#proxy = proxy
    // A WebSocket's handshake is HTTP/1.1, whatever else the upstream speaks.
    const isHttp2 = exchange.request.upstream.protocol === 'h2' && !exchange.client.connection.upgrading
    this.call = new (isHttp2 ? Http2Call : Http1Call)(exchange, this.#choice, this)
    exchange.service = this
  }

  get isAnswered(): boolean {
    return this.answer !== undefined
  }

  get isUploading(): boolean {
    return this.#body?.isArriving === true
  }

  /** `body` is Fastify's: a stream, or what a plugin has put in its place. */
  begin(body: unknown): void {
    const { client } = this.exchange
    const source = body ?? client.incoming
    if (!(source instanceof Readable)) this.#prompt = parsedPrompt(this.exchange.request, body, client.incoming.headers)
    if (client.hasBody && source instanceof Readable) this.#body = new RequestBody(this.exchange, source, this)
    else this.takeSlot(client.connection.upgrading)
  }

  takeSlot(isStream: boolean): void {
    this.exchange.takeSlot(isStream, this.#proxy)
  }

  requestHeaders(headers: IncomingHttpHeaders, dispatcher: UpstreamDispatcher): IncomingHttpHeaders {
    const { request, client } = this.exchange
    const accepted = headers['accept-encoding']
    this.usage = usageRecordFor(request, this.exchange.snapshot.observer, this.#body?.prompt ?? this.#prompt)
    if (accepted && this.usage?.readsBody) headers['accept-encoding'] = readableEncodings(String(accepted))
    this.#body?.describeIn(headers)
    rewriteForUpstream(headers, request, client)
    this.#choice.sawRequest(headers)
    dispatcher.expect(this, headers)
    return headers
  }

  start(options: Dispatcher.RequestOptions, respond: ResponseCallback): void {
    this.#respond = respond
    Forwarding.#sendings.add(this, options)
  }

  uploadEnded(): void {
    this.#choice.uploadEnded()
  }

  /** Its body has shown it to be another request, which has now been charged. */
  recharged(): void {
    this.usage = usageRecordFor(this.exchange.request, this.exchange.snapshot.observer, this.#body?.prompt)
  }

  headArrived(head: UpstreamHead): void {
    this.answer = new UpstreamAnswer(head, this)
    this.usage?.sawHead(head.status, head.headers)
    this.#choice.sawHead(head.status, head.headers)
    try {
      // A sign-in may have sent the client back to HTTP/1.1.
      if (!this.#over) this.answer.begin()
    } catch (error) {
      this.exchange.crashed(error)
    }
  }

  respond({ status: statusCode, headers }: UpstreamHead): void {
    // The proxy only ever destroys the body that it is given. The payload is the answer's.
    this.#respond(null, { statusCode, headers, body: this.call } as unknown as Dispatcher.ResponseData)
  }

  bodyChunk(chunk: Buffer): void {
    this.answer?.bodyChunk(chunk)
  }

  bodyEnded(trailers?: IncomingHttpHeaders): void {
    this.answer?.bodyEnded(trailers)
  }

  callFailed(): void {
    const { exchange, answer } = this
    const { client, request, admission } = exchange
    const { timedOut, failure } = this.call
    if (answer?.needsNoBody) {
      answer.bodyEnded()
      return
    }
    const problem = timedOut ? TOO_SLOW : UNREACHABLE
    const status = (client.answered && answer?.head.status) || problem.status
    if (this.usage) this.usage.status ||= status
    this.exit(failure, false)
    const headers = client.newHeaders()
    addRateLimitFields(headers, request.charges, admission.balances, undefined)
    client.sendProblem(problem, headers)
    exchange.report(timedOut ? 'timeout' : 'unreachable', status, answer?.arrivedAtMs)
    exchange.close()
  }

  clientLeft(): void {
    // Only a preflight's answer shows what it costs, and leaving early must not make it free.
    if (this.exchange.request.preflight && this.call.sent && !this.#over) return
    this.exit(this.call.sent ? 'abandoned' : 'unmeasured', this.call.upgraded !== undefined)
    this.exchange.report('abandoned', this.answer?.head.status ?? 0, this.answer?.arrivedAtMs)
    this.exchange.close()
  }

  responseSent(): void {
    const { statusCode } = this.exchange.client.outgoing
    if (statusCode === 101) return
    this.cancel()
    this.exchange.report('answered', statusCode, this.answer?.arrivedAtMs)
    this.exchange.close()
  }

  cancel(): void {
    this.call.upgraded?.destroy()
    this.exit('unmeasured', false)
  }

  firstByte(): void {
    this.#choice.attempt?.firstByte()
    this.exchange.admission.firstByte()
  }

  release(outcome: Outcome, slotOutcome?: Outcome): void {
    const judged = this.#choice.attempt?.end(outcome) ?? outcome
    this.exchange.admission.release(slotOutcome ?? judged)
  }

  exit(outcome: Outcome, complete: boolean): void {
    if (this.#over) return
    this.#over = true
    this.call.destroy()
    this.#body?.stop()
    this.answer?.stop()
    this.release(outcome)
    if (this.call.sent) this.exchange.admission.finish(outcome, this.usage, complete)
    else this.exchange.admission.withdraw()
  }

  #send({ method, headers, body: given }: Dispatcher.RequestOptions): void {
    const { request, client, target } = this.exchange
    if (this.#over) return
    try {
      const body = this.#body ? this.#body.open(this.call) : client.hasBody ? given : undefined
      const upgrade = client.connection.upgrading ? 'websocket' : undefined
      if (this.#body?.isStreaming) this.#choice.uploadBegan()
      this.call.start({ method, path: request.preflight?.target ?? target, headers, body, upgrade })
    } catch (error) {
      this.exchange.crashed(error)
    }
  }
}
