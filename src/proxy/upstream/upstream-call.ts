import type { IncomingHttpHeaders } from 'node:http'
import { type Duplex, Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import type { Exchange } from '../../fastify/exchange.ts'
import type { Outcome } from '../../shedding/work.ts'
import type { UpstreamHead } from '../messages/response-headers.ts'
import type { ConnectionSource } from './upstream-connection.ts'

type Outbound = Pick<Dispatcher.DispatchOptions, 'method' | 'path' | 'headers' | 'body' | 'upgrade'>

export interface ReplicaSource {
  /** `retry` says how the attempt before this one ended. */
  next(retry: Outcome | undefined): ConnectionSource
  /** Whether a replica other than the last attempt's is in use. */
  hasSpare(): boolean
}

/** Takes the response straight from the parser. */
export interface CallListener {
  headArrived(head: UpstreamHead): void
  bodyChunk(chunk: Buffer): void
  bodyEnded(trailers?: IncomingHttpHeaders): void
  /** Before the head, or during the body. */
  callFailed(): void
}

export const DEADLINE_PASSED = Object.assign(new Error('No answer before the deadline'), { code: 'ETIMEDOUT' })
const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE'])

/** One request to an upstream, with its deadline and its safe retries. `Http1Call` and `Http2Call` send it. */
export abstract class UpstreamCall {
  /** Whether the upstream may have seen any of it. */
  sent = false
  timedOut = false
  /** What its last error says of the replica. */
  failure: Outcome = 'failed'
  /** The upstream's socket, after a 101. */
  upgraded: Duplex | undefined
  protected readonly exchange: Exchange
  protected readonly replicas: ReplicaSource
  protected readonly listener: CallListener
  protected outbound!: Outbound
  protected awaitsHead = false
  #retried = false
  readonly #timeoutMs: number
  #deadline: NodeJS.Timeout | undefined

  constructor(exchange: Exchange, replicas: ReplicaSource, listener: CallListener) {
    this.#timeoutMs = exchange.request.timeoutMs
    this.exchange = exchange
    this.replicas = replicas
    this.listener = listener
  }

  start(outbound: Outbound): void {
    this.outbound = outbound
    this.awaitsHead = true
    this.restartDeadline()
    this.attempt(undefined)
  }

  restartDeadline(): void {
    clearTimeout(this.#deadline)
    if (this.awaitsHead) this.#deadline = setTimeout(UpstreamCall.#onDeadline, this.#timeoutMs, this)
  }

  suspendDeadline(): void {
    clearTimeout(this.#deadline)
  }

  abstract pause(): void
  abstract resume(): void
  /** Breaks it off, unless it is over. Nothing is heard of it afterwards. */
  abstract destroy(): void
  protected abstract attempt(retry: Outcome | undefined): void
  protected abstract expire(): void

  /** For a failure after which that is safe. Returns whether there is another attempt. */
  protected retry(lastOutcome: Outcome): boolean {
    // Each replica that is unreachable is ejected, so these attempts come to an end.
    const mayRetry = !this.#retried || (this.failure === 'unreachable' && this.replicas.hasSpare())
    if (!mayRetry || this.timedOut) return false
    this.#retried = true
    this.attempt(lastOutcome)
    return true
  }

  /** Whether it may be sent again although the upstream may have acted on it. */
  protected isRepeatable(): boolean {
    const { method, body } = this.outbound
    return IDEMPOTENT.has(method) && !(body instanceof Readable)
  }

  /** Returns whether it was still waiting for the head. */
  protected stopWaiting(): boolean {
    const waited = this.awaitsHead
    this.awaitsHead = false
    clearTimeout(this.#deadline)
    return waited
  }

  static #onDeadline(call: UpstreamCall): void {
    call.timedOut = true
    call.expire()
  }
}
