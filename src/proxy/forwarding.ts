import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import { readableEncodings } from '../engine/usage/content-coding.ts'
import { type Prompt, parsedPrompt } from '../engine/usage/prompt.ts'
import { type UsageRecord, usageRecordFor } from '../engine/usage/usage-record.ts'
import type { Exchange, Service } from '../fastify/exchange.ts'
import { isEventStreamType } from '../fastify/messages/event-streams.ts'
import { statusOfGrpc } from '../fastify/messages/grpc.ts'
import { TOO_SLOW, UNREACHABLE } from '../fastify/messages/problems.ts'
import { addRateLimitFields } from '../fastify/messages/rate-limit-fields.ts'
import { type Outcome, outcomeOf, type ReplicaCall } from '../shedding/work.ts'
import { Relay, type RelaySource } from './body/relay.ts'
import { RequestBody } from './body/request-body.ts'
import { tunnel } from './body/tunnel.ts'
import { GrpcAnswer, isGrpcAnswer } from './grpc-answer.ts'
import { rewriteForUpstream } from './messages/request-headers.ts'
import { finishHead, rewriteForClient, type UpstreamHead } from './messages/response-headers.ts'
import { PreflightAnswer } from './preflight.ts'
import { type SignIn, signInOf } from './sign-in.ts'
import type { Call, ResponseCallback, UpstreamDispatcher } from './upstream/dispatcher.ts'
import { Http1Call } from './upstream/http1-call.ts'
import { Http2Call } from './upstream/http2-call.ts'
import type { Replica } from './upstream/replica.ts'
import type { ReplicaGroup } from './upstream/replica-group.ts'
import { type Session, sessionOf } from './upstream/session.ts'
import type { CallListener, UpstreamCall } from './upstream/upstream-call.ts'
import type { ConnectionSource } from './upstream/upstream-connection.ts'
import type { Upstreams } from './upstream/upstreams.ts'

/** A charged request on its way to an upstream and back: when it takes its slot, and when and how it gives it back. */
export class Forwarding implements Service, Call, CallListener, RelaySource {
  readonly #exchange: Exchange
  readonly #replicas: ReplicaGroup
  readonly #proxy: () => void
  readonly #call: UpstreamCall
  #body: RequestBody | undefined
  #prompt: Prompt | undefined
  #usage: UsageRecord | undefined
  #signIn: SignIn | undefined
  #session: Session | undefined
  #attempt: ReplicaCall | undefined
  #respond!: ResponseCallback
  #head: UpstreamHead | undefined
  #relay: Relay | undefined
  #preflightAnswer: PreflightAnswer | undefined
  #grpc: GrpcAnswer | undefined
  #answeredAtMs: number | undefined
  #over = false

  /** `proxy` hands the request to @fastify/http-proxy, which calls the methods below in their order. */
  constructor(exchange: Exchange, upstreams: Upstreams, proxy: () => void) {
    this.#exchange = exchange
    this.#replicas = upstreams.replicasOf(exchange.request.upstream)
    this.#proxy = proxy
    // A WebSocket's handshake is HTTP/1.1, whatever else the upstream speaks.
    const isHttp2 = exchange.request.upstream.protocol === 'h2' && !exchange.client.connection.upgrading
    this.#call = isHttp2 ? new Http2Call(exchange, this) : new Http1Call(exchange.request.timeoutMs, this)
    exchange.service = this
  }

  get isAnswered(): boolean {
    return this.#head !== undefined
  }

  /** `body` is Fastify's: a stream, or what a plugin has put in its place. */
  begin(body: unknown): void {
    const { client } = this.#exchange
    const source = body ?? client.incoming
    if (!(source instanceof Readable))
      this.#prompt = parsedPrompt(this.#exchange.request, body, client.incoming.headers)
    if (client.hasBody && source instanceof Readable) this.#body = new RequestBody(this.#exchange, source, this)
    else this.takeSlot(client.connection.upgrading)
  }

  takeSlot(isStream: boolean): void {
    const { request, client } = this.#exchange
    const asksForEvents = !request.endpoint.holdSlot && isEventStreamType(client.incoming.headers.accept)
    this.#exchange.takeSlot(isStream || asksForEvents, this.#proxy)
  }

  requestHeaders(headers: IncomingHttpHeaders, dispatcher: UpstreamDispatcher): IncomingHttpHeaders {
    const { request, client } = this.#exchange
    const accepted = headers['accept-encoding']
    this.#usage = usageRecordFor(request, this.#exchange.snapshot.observer, this.#body?.prompt ?? this.#prompt)
    if (accepted && this.#usage?.readsBody) headers['accept-encoding'] = readableEncodings(String(accepted))
    this.#body?.describeIn(headers)
    rewriteForUpstream(headers, request, client)
    this.#session = sessionOf(request, headers)
    dispatcher.expect(this, headers)
    return headers
  }

  start({ method, headers, body: given }: Dispatcher.RequestOptions, respond: ResponseCallback): void {
    const { request, client, target } = this.#exchange
    const body = this.#body ? this.#body.open(this.#call) : client.hasBody ? given : undefined
    const upgrade = client.connection.upgrading ? 'websocket' : undefined
    this.#respond = respond
    this.#signIn = signInOf(client, request)
    this.#call.start({ method, path: request.preflight?.target ?? target, headers, body, upgrade })
  }

  nextReplica(retry: Outcome | undefined): ConnectionSource {
    if (retry) this.#attempt?.end(retry)
    const { urls, byUrl } = this.#replicas
    const signedIn = this.#signIn?.urlsAmong(byUrl)
    const ranked = signedIn ? undefined : this.#session?.rank(byUrl)
    this.#attempt = this.#exchange.admission.pickReplica(this.#attempt?.url, signedIn ?? urls, ranked)
    if (this.#body?.isStreaming) this.#attempt.uploadBegan()
    const replica = byUrl.get(this.#attempt.url) as Replica
    this.#session?.sentTo(replica)
    return this.#signIn?.at(replica) ?? replica
  }

  hasSpareReplica(): boolean {
    return this.#replicas.hasSpare(this.#attempt?.url)
  }

  uploadEnded(): void {
    this.#attempt?.uploadEnded()
  }

  /** Its body has shown it to be another request, which has now been charged. */
  recharged(): void {
    this.#usage = usageRecordFor(this.#exchange.request, this.#exchange.snapshot.observer, this.#body?.prompt)
  }

  headArrived(head: UpstreamHead): void {
    const { request, admission, client } = this.#exchange
    const { status, headers } = head
    const { holdSlot } = request.endpoint
    const isEventStream = isEventStreamType(headers['content-type'])
    this.#head = head
    this.#answeredAtMs = performance.now()
    this.#usage?.sawHead(status, headers)
    this.#signIn?.sawHead(status, headers)
    this.#session?.tagAnswer(headers)
    if (this.#over) return

    if (request.preflight) {
      this.#release(outcomeOf(status))
      this.#preflightAnswer = new PreflightAnswer(head, () => this.bodyEnded())
      return
    }
    const isHttp2 = this.#call instanceof Http2Call
    if (isHttp2 && isGrpcAnswer(head)) this.#grpc = new GrpcAnswer(head, () => this.#grpcGoesOn())
    else admission.answered(status)
    if (this.#call.upgraded || (isEventStream && !holdSlot)) {
      if (!this.#becomeStream(status)) return
    } else {
      if (!this.#body?.isArriving) admission.countAsStream(false)
      if (!this.#grpc && (!holdSlot || status >= 500)) this.#release(outcomeOf(status))
    }

    if (this.#call.upgraded) {
      this.answerReady()
      return
    }
    this.#relay = new Relay(client, this, Number(headers['content-length']), Boolean(headers['content-type']))
    if (isEventStream || (this.#grpc ? !this.#grpc.isWhole : isHttp2 && this.#body?.isArriving)) this.#relay.flushHead()
  }

  answerReady(): void {
    const { status: statusCode, headers } = this.#head as UpstreamHead
    // The proxy only ever destroys the body that it is given. The payload is the relay's.
    this.#respond(null, { statusCode, headers, body: this.#call } as unknown as Dispatcher.ResponseData)
  }

  responseHeaders(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
    return rewriteForClient(headers, (this.#head as UpstreamHead).status, this.#exchange)
  }

  sendAnswer(): void {
    const { client } = this.#exchange
    const { upgraded } = this.#call
    finishHead(client, this.#head as UpstreamHead)
    // A tunnel's exit follows when the client's socket closes.
    if (upgraded) tunnel(client, upgraded)
    else client.sendReply(this.#relay?.payload)
  }

  bodyChunk(chunk: Buffer): void {
    if (this.#exchange.request.endpoint.holdSlot) {
      this.#attempt?.firstByte()
      this.#exchange.admission.firstByte()
    }
    this.#grpc?.sawMessage()
    this.#relay?.write(chunk)
    this.#usage?.sawChunk(chunk)
    this.#preflightAnswer?.sawBytes(chunk.length)
  }

  bodyEnded(trailers?: IncomingHttpHeaders): void {
    const exchange = this.#exchange
    const status = this.#grpc ? this.#grpcEnded(this.#grpc.metadataWith(trailers)) : (this.#head as UpstreamHead).status
    const preflight = this.#preflightAnswer
    try {
      // It paid first, and was a real preflight after all.
      if (preflight && exchange.paidAsOrdinary && !preflight.isOrdinary) exchange.admission.withdraw()
      // The exit comes first, so that the client's next request finds this one settled.
      this.#exit(outcomeOf(status), !preflight)
      if (preflight) {
        preflight.send(exchange, this.#answeredAtMs)
        return
      }
      this.#relay?.end(trailers)
      exchange.report('answered', status, this.#answeredAtMs)
      exchange.close()
    } catch (error) {
      exchange.crashed(error)
    }
  }

  callFailed(): void {
    const { client, request, admission } = this.#exchange
    const { timedOut } = this.#call
    const given = this.#head?.status
    // A 304 may state the length of the body that it omits, which undici takes for a short one.
    if (given === 304 || given === 204 || this.#preflightAnswer) {
      this.bodyEnded()
      return
    }
    const problem = timedOut ? TOO_SLOW : UNREACHABLE
    const status = (client.answered && given) || problem.status
    if (this.#usage) this.#usage.status ||= status
    this.#exit(this.#call.failure, false)
    const headers = client.newHeaders()
    addRateLimitFields(headers, request.charges, admission.balances, undefined)
    client.sendProblem(problem, headers)
    this.#exchange.report(timedOut ? 'timeout' : 'unreachable', status, this.#answeredAtMs)
    this.#exchange.close()
  }

  pauseBody(): void {
    this.#call.pause()
  }

  resumeBody(): void {
    this.#call.resume()
  }

  readerIsSlow(): void {
    this.#release('unmeasured')
    this.#exchange.admission.countAsStream(true)
  }

  clientLeft(): void {
    // Only a preflight's answer shows what it costs, and leaving early must not make it free.
    if (this.#exchange.request.preflight && this.#call.sent && !this.#over) return
    this.#exit(this.#call.sent ? 'abandoned' : 'unmeasured', this.#call.upgraded !== undefined)
    this.#exchange.report('abandoned', this.#head?.status ?? 0, this.#answeredAtMs)
    this.#exchange.close()
  }

  responseSent(): void {
    const { statusCode } = this.#exchange.client.outgoing
    if (statusCode === 101) return
    this.cancel()
    this.#exchange.report('answered', statusCode, this.#answeredAtMs)
    this.#exchange.close()
  }

  cancel(): void {
    this.#call.upgraded?.destroy()
    this.#exit('unmeasured', false)
  }

  #release(outcome: Outcome): void {
    this.#exchange.admission.release(this.#attempt?.end(outcome) ?? outcome)
  }

  #grpcGoesOn(): void {
    this.#exchange.admission.answered(200)
    if (this.#exchange.request.endpoint.holdSlot) return
    // It is timed, since it may be a unary call to a service that is too busy to send its trailers.
    this.#release('answered')
    this.#becomeStream(200)
  }

  #grpcEnded(metadata: IncomingHttpHeaders): number {
    const status = statusOfGrpc(metadata)
    this.#usage?.sawHead(status, metadata)
    this.#exchange.admission.answered(status)
    return status
  }

  #becomeStream(status: number): boolean {
    const exchange = this.#exchange
    this.#attempt?.end(outcomeOf(status))
    exchange.admission.release('unmeasured')
    this.#usage?.stopClock()
    const refusal = exchange.admission.openStream()
    if (refusal) exchange.refused(refusal)
    // A stream may stay for days, and closing it is no failure.
    else exchange.report('answered', status, this.#answeredAtMs)
    return !refusal
  }

  #exit(outcome: Outcome, complete: boolean): void {
    if (this.#over) return
    this.#over = true
    this.#call.destroy()
    this.#body?.stop()
    this.#relay?.stop()
    this.#grpc?.stop()
    this.#preflightAnswer?.stop()
    this.#release(outcome)
    if (this.#call.sent) this.#exchange.admission.finish(outcome, this.#usage, complete)
    else this.#exchange.admission.withdraw()
  }
}
