import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import type { UsageRecord } from '../engine/usage/usage-record.ts'
import { Batcher } from '../fastify/batcher.ts'
import type { Exchange } from '../fastify/exchange.ts'
import { isEventStreamType } from '../fastify/messages/event-streams.ts'
import { type Outcome, outcomeOf } from '../shedding/work.ts'
import { Relay, type RelaySource } from './body/relay.ts'
import { tunnel } from './body/tunnel.ts'
import { GrpcAnswer, isGrpcAnswer } from './grpc-answer.ts'
import { finishHead, rewriteForClient, type UpstreamHead } from './messages/response-headers.ts'
import { PreflightAnswer } from './preflight.ts'
import { Http2Call } from './upstream/http2-call.ts'
import type { UpstreamCall } from './upstream/upstream-call.ts'

/** What an answer needs of the forwarding that it belongs to. */
export interface AnswerOwner {
  readonly exchange: Exchange
  readonly call: UpstreamCall
  readonly usage: UsageRecord | undefined
  /** Whether the client is still sending the request's body. */
  readonly isUploading: boolean
  /** Gives the head to @fastify/http-proxy, which then calls `headersForClient` and `send`. */
  respond(head: UpstreamHead): void
  firstByte(): void
  /** Tells the replica's record and the slot how the call went. `slotOutcome` is for a slot that must hear otherwise. */
  release(outcome: Outcome, slotOutcome?: Outcome): void
  exit(outcome: Outcome, complete: boolean): void
}

/** An upstream's answer on its way to the client, and the moment at which each kind of answer gives back its slot. */
export class UpstreamAnswer implements RelaySource {
  static readonly #endings = new Batcher((answer: UpstreamAnswer, status: number, trailers?: IncomingHttpHeaders) =>
    answer.#end(status, trailers),
  )

  readonly head: UpstreamHead
  readonly arrivedAtMs = performance.now()
  readonly #owner: AnswerOwner
  #relay: Relay | undefined
  #preflight: PreflightAnswer | undefined
  #grpc: GrpcAnswer | undefined

  constructor(head: UpstreamHead, owner: AnswerOwner) {
    this.head = head
    this.#owner = owner
  }

  /** Whether it is whole without its body. A 304 may state the length of the one it omits, which undici takes for a short one. */
  get needsNoBody(): boolean {
    return this.head.status === 304 || this.head.status === 204 || this.#preflight !== undefined
  }

  begin(): void {
    const owner = this.#owner
    const { head } = this
    const { request, admission, client } = owner.exchange
    const { status, headers } = head
    const { holdSlot } = request.endpoint
    if (request.preflight) {
      owner.release(outcomeOf(status))
      this.#preflight = new PreflightAnswer(head, () => this.bodyEnded())
      return
    }
    const isEventStream = isEventStreamType(headers['content-type'])
    const isHttp2 = owner.call instanceof Http2Call
    if (isHttp2 && isGrpcAnswer(head)) this.#grpc = new GrpcAnswer(head, admission, () => this.#grpcGoesOn())
    else admission.answered(status)
    if (owner.call.upgraded || (isEventStream && !holdSlot)) {
      owner.release(outcomeOf(status), 'unmeasured')
      if (!this.#becomeStream(status)) return
    } else {
      if (!owner.isUploading) admission.countAsStream(false)
      if (!this.#grpc && (!holdSlot || status >= 500)) owner.release(outcomeOf(status))
    }

    if (owner.call.upgraded) {
      this.answerReady()
      return
    }
    this.#relay = new Relay(client, this, Number(headers['content-length']), Boolean(headers['content-type']))
    if (isEventStream || (this.#grpc ? !this.#grpc.isWhole : isHttp2 && owner.isUploading)) this.#relay.flushHead()
  }

  answerReady(): void {
    this.#owner.respond(this.head)
  }

  headersForClient(endToEnd: IncomingHttpHeaders): OutgoingHttpHeaders {
    return rewriteForClient(endToEnd, this.head.status, this.#owner.exchange)
  }

  send(): void {
    const { client } = this.#owner.exchange
    const { upgraded } = this.#owner.call
    finishHead(client, this.head)
    // A tunnel's exit follows when the client's socket closes.
    if (upgraded) tunnel(client, upgraded)
    else client.sendReply(this.#relay?.payload)
  }

  bodyChunk(chunk: Buffer): void {
    if (this.#owner.exchange.request.endpoint.holdSlot) this.#owner.firstByte()
    this.#grpc?.sawMessage()
    // Over HTTP/2 Node ends a 205 with its head, and a stated length would then break it.
    if (this.head.status !== 205 || !this.#owner.exchange.client.connection.stream) this.#relay?.write(chunk)
    this.#owner.usage?.sawChunk(chunk)
    this.#preflight?.sawBytes(chunk.length)
  }

  bodyEnded(trailers?: IncomingHttpHeaders): void {
    const { exchange } = this.#owner
    const preflight = this.#preflight
    try {
      const status = this.#grpc?.end(trailers, this.#owner.usage) ?? this.head.status
      // It paid first, and was a real preflight after all.
      if (preflight && exchange.paidAsOrdinary && !preflight.isOrdinary) exchange.admission.withdraw()
      // The exit comes first, so that the client's next request finds this one settled.
      this.#owner.exit(outcomeOf(status), !preflight)
      if (preflight) preflight.send(exchange, this.arrivedAtMs)
      else UpstreamAnswer.#endings.add(this, status, trailers)
    } catch (error) {
      exchange.crashed(error)
    }
  }

  pauseBody(): void {
    this.#owner.call.pause()
  }

  resumeBody(): void {
    this.#owner.call.resume()
  }

  readerIsSlow(): void {
    this.#owner.release('unmeasured')
    this.#owner.exchange.admission.countAsStream(true)
  }

  stop(): void {
    this.#relay?.stop()
    this.#grpc?.stop()
    this.#preflight?.stop()
  }

  #end(status: number, trailers: IncomingHttpHeaders | undefined): void {
    const { exchange } = this.#owner
    if (exchange.phase === 'closed') return
    try {
      this.#relay?.end(trailers)
      exchange.report('answered', status, this.arrivedAtMs)
      exchange.close()
    } catch (error) {
      exchange.crashed(error)
    }
  }

  #grpcGoesOn(): void {
    if (this.#owner.exchange.request.endpoint.holdSlot) return
    // It is timed, since it may be a unary call to a service that is too busy to send its trailers.
    this.#owner.release('answered')
    this.#becomeStream(200)
  }

  #becomeStream(status: number): boolean {
    const { exchange, usage } = this.#owner
    usage?.stopClock()
    const refusal = exchange.admission.openStream()
    if (refusal) exchange.refused(refusal)
    // A stream may stay for days, and closing it is no failure.
    else exchange.report('answered', status, this.arrivedAtMs)
    return !refusal
  }
}
