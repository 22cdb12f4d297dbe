import type { IncomingHttpHeaders } from 'node:http'
import { type ClientHttp2Stream, constants, type IncomingHttpStatusHeader, type OutgoingHttpHeaders } from 'node:http2'
import { Readable } from 'node:stream'
import { grpcTimeout } from '../../fastify/messages/grpc.ts'
import type { Outcome } from '../../shedding/work.ts'
import { trailersForUpstream } from '../messages/request-headers.ts'
import { onEndOfStream } from '../workarounds/end-of-stream.ts'
import type { Http2Session } from './http2-sessions.ts'
import { ReplayableBody } from './replayable-body.ts'
import { DEADLINE_PASSED, UpstreamCall } from './upstream-call.ts'
import type { ConnectionSource } from './upstream-connection.ts'

const { NGHTTP2_CANCEL, NGHTTP2_REFUSED_STREAM } = constants
/** A server may answer larger headers by dropping the connection, so they do not share one. */
const MAX_SHARED_HEADER_BYTES = 16 * 1024
const CUT_SHORT = Object.assign(new Error('The stream ended before its answer did'), { code: 'ECONNRESET' })

/** One try at one replica. Its events count only while it is its call's current one. */
interface Attempt {
  readonly replica: ConnectionSource
  /** Whether an earlier attempt may have been acted on. */
  readonly wasSent: boolean
  session?: Http2Session
  stream?: ClientHttp2Stream
  /** The replica has sent END_STREAM. */
  isWhole?: boolean
}

/** A call as a stream on an HTTP/2 session that it shares with others. */
export class Http2Call extends UpstreamCall {
  #attempt: Attempt | undefined
  #streamed: ReplayableBody | undefined

  pause(): void {
    this.#attempt?.stream?.pause()
  }

  resume(): void {
    this.#attempt?.stream?.resume()
  }

  destroy(): void {
    this.stopWaiting()
    this.#dropAttempt()
  }

  protected attempt(retry: Outcome | undefined): void {
    const { body, headers } = this.outbound
    const attempt: Attempt = { replica: this.replicas.next(retry), wasSent: this.sent }
    this.#attempt = attempt
    if (body instanceof Readable) this.#streamed ??= new ReplayableBody(body)
    const isLarge = sizeOf(headers as IncomingHttpHeaders) + this.outbound.path.length > MAX_SHARED_HEADER_BYTES
    attempt.replica.takeSession((result): void => {
      if (!(result instanceof Error)) this.#send(attempt, result)
      else if (this.#attempt === attempt) this.#fail(result)
    }, isLarge)
  }

  protected expire(): void {
    // Its connection may be dead, and later calls would wait on it just as long.
    this.#attempt?.session?.retire()
    this.#fail(DEADLINE_PASSED)
  }

  #send(attempt: Attempt, session: Http2Session): void {
    const leftMs = (this.exchange.client.grpc?.deadlineAtMs ?? Infinity) - performance.now()
    // Past a gRPC deadline, the timer that ends the exchange is due.
    if (this.#attempt !== attempt || leftMs <= 0) {
      session.release(false)
      return
    }
    const { body } = this.outbound
    // Node ends a stream that it is told to cancel. One that awaits trailers cannot then pass for a whole request.
    const waitForTrailers = this.#streamed !== undefined || this.exchange.client.incoming.rawTrailers.length > 0
    try {
      attempt.stream = session.client.request(this.#headers(leftMs), { endStream: !body, waitForTrailers })
    } catch (error) {
      session.release(false)
      this.#fail(error as Error, true)
      return
    }
    attempt.session = session
    this.sent = true
    this.#listen(attempt, attempt.stream, session)
    if (this.#streamed) this.#streamed.sendTo(attempt.stream)
    else if (body) attempt.stream.end(body)
  }

  #headers(leftMs: number): OutgoingHttpHeaders {
    const { method, path, headers } = this.outbound
    const { host, ...fields } = headers as IncomingHttpHeaders
    if (/\btrailers\b/i.test(String(this.exchange.client.incoming.headers.te))) fields.te = 'trailers'
    if (leftMs < Infinity) fields['grpc-timeout'] = grpcTimeout(leftMs)
    return { ':method': method, ':path': path, ':authority': host, ...fields }
  }

  #listen(attempt: Attempt, stream: ClientHttp2Stream, session: Http2Session): void {
    const { client, request } = this.exchange
    let trailers: IncomingHttpHeaders | undefined
    let cause: Error = CUT_SHORT
    /** Nothing above an event of Node's would catch an error. */
    const on = <Value>(event: string, step: (value: Value) => void): void => {
      stream.on(event, (value: Value): void => {
        try {
          if (this.#attempt === attempt) step(value)
        } catch (error) {
          this.exchange.crashed(error)
        }
      })
    }
    onEndOfStream(stream, (): void => {
      attempt.isWhole = true
    })
    on('wantTrailers', () => stream.sendTrailers(trailersForUpstream(client.incoming.trailers, request)))
    on('response', (head: IncomingHttpHeaders & IncomingHttpStatusHeader) => this.#onHead(session, head))
    on('trailers', (given: IncomingHttpHeaders): void => {
      trailers = given
    })
    on('data', (chunk: Buffer) => this.listener.bodyChunk(chunk))
    // A stream that is reset during a write may end and never close.
    on('end', () => (attempt.isWhole ? this.#onEnd(stream, trailers) : this.#fail(cause)))
    on('close', () => this.#fail(cause))
    stream.on('error', (error): void => {
      cause = error
    })
    stream.on('close', () => session.release(!attempt.isWhole || stream.rstCode !== 0))
  }

  #onHead(session: Http2Session, head: IncomingHttpHeaders & IncomingHttpStatusHeader): void {
    const { ':status': status = 0, ...headers } = head
    if (headers['persistent-auth'] === 'true') session.retire()
    this.#streamed?.forget()
    if (status < 200 || status > 599) this.#fail(new Error(`The status ${status} is not valid`))
    else if (this.stopWaiting()) this.listener.headArrived({ status, reason: '', headers })
  }

  #onEnd(stream: ClientHttp2Stream, trailers: IncomingHttpHeaders | undefined): void {
    // A stream whose request has all gone closes by itself.
    if (stream.writableFinished && (!this.#streamed || stream.sentTrailers)) this.#attempt = undefined
    else this.#dropAttempt()
    this.listener.bodyEnded(trailers)
  }

  /** `isOwnFault` is for a request that Node will not send, which is no sign of a dead replica. */
  #fail(error: Error, isOwnFault = false): void {
    const { replica, wasSent, session, stream } = this.#attempt as Attempt
    const unanswered = stream && session && this.awaitsHead
    const refused = unanswered && (stream.rstCode === NGHTTP2_REFUSED_STREAM || (stream.id ?? 0) > session.lastStreamId)
    const lost = unanswered && session.callsEnded > 0 && (session.client.closed || session.client.destroyed)
    this.#dropAttempt()
    if (refused) session.retire()
    if (refused) this.sent = wasSent

    if (!stream) this.failure = isOwnFault ? 'unmeasured' : 'unreachable'
    else this.failure = this.timedOut ? 'timeout' : refused ? 'rejected' : 'failed'
    if (this.failure === 'unreachable') replica.logFailure(error, 'replica is down')
    const isSafe = !stream || (refused && !this.#streamed?.isSpent) || (lost && this.isRepeatable())
    if (isSafe && this.retry(stream ? 'unmeasured' : this.failure)) return

    if (stream && !this.timedOut) replica.logFailure(error, 'replica broke off a call')
    this.stopWaiting()
    this.listener.callFailed()
  }

  #dropAttempt(): void {
    const stream = this.#attempt?.stream
    this.#attempt = undefined
    if (!stream) return
    this.#streamed?.stopSending(stream)
    // Node 22 aborts the process if a stream that awaits trailers is destroyed inside one of its session's events.
    setImmediate((): void => {
      stream.close(NGHTTP2_CANCEL)
      // One that the replica has closed already would wait for its data to be read.
      stream.destroy()
    })
  }
}

function sizeOf(headers: IncomingHttpHeaders): number {
  let bytes = 0
  for (const name in headers) bytes += name.length + (headers[name]?.length ?? 0)
  return bytes
}
