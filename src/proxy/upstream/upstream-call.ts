import type { IncomingHttpHeaders } from 'node:http'
import { type Duplex, Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import type { Outcome } from '../../shedding/work.ts'
import type { UpstreamHead } from '../messages/response-headers.ts'
import type { ConnectionSource, UpstreamConnection } from './upstream-connection.ts'

type Outbound = Pick<Dispatcher.DispatchOptions, 'method' | 'path' | 'headers' | 'body' | 'upgrade'>

/** Chooses each attempt's replica, and takes the response straight from the parser. */
export interface CallListener {
  /** `retry` says how the attempt before this one ended. */
  nextReplica(retry: Outcome | undefined): ConnectionSource
  /** Whether a replica other than the last attempt's is in use. */
  hasSpareReplica(): boolean
  headArrived(head: UpstreamHead): void
  bodyChunk(chunk: Buffer): void
  bodyEnded(): void
  /** Before the head, or during the body. */
  callFailed(): void
}

const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE'])
const SOCKET_CLOSED = new Set<string | undefined>(['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'])
const BODY_RESET = Object.assign(new Error('The connection was reset during the body'), { code: 'ECONNRESET' })
const DEADLINE_PASSED = Object.assign(new Error('No answer before the deadline'), { code: 'ETIMEDOUT' })

/** One request to an upstream, with its deadline and its safe retries. */
export class UpstreamCall implements Dispatcher.DispatchHandler {
  /** Whether the upstream may have seen any of it. */
  sent = false
  timedOut = false
  /** What its last error says of the replica. */
  failure: Outcome = 'failed'
  /** The upstream's socket, after a 101. */
  upgraded: Duplex | undefined
  readonly #timeoutMs: number
  readonly #listener: CallListener
  #outbound!: Outbound
  #replica!: ConnectionSource
  #awaitsHead = false
  /** Set while the call is under way. */
  #connection: UpstreamConnection | undefined
  /** Set once this attempt has a socket. */
  #controller: Dispatcher.DispatchController | undefined
  #deadline: NodeJS.Timeout | undefined
  #retried = false
  /** Whether the body ends when its connection does, so that only a reset shows it to be cut short. */
  #endsAtClose = false

  constructor(timeoutMs: number, listener: CallListener) {
    this.#timeoutMs = timeoutMs
    this.#listener = listener
  }

  start(outbound: Outbound): void {
    this.#outbound = outbound
    this.#awaitsHead = true
    this.restartDeadline()
    this.#attempt(undefined)
  }

  restartDeadline(): void {
    clearTimeout(this.#deadline)
    if (this.#awaitsHead) this.#deadline = setTimeout(UpstreamCall.#expire, this.#timeoutMs, this)
  }

  suspendDeadline(): void {
    clearTimeout(this.#deadline)
  }

  pause(): void {
    this.#controller?.pause()
  }

  resume(): void {
    if (this.#connection) this.#controller?.resume()
  }

  /** Closes the upstream's socket, unless the call is over. Nothing is heard of it afterwards. */
  destroy(): void {
    this.#stopWaiting()
    const connection = this.#connection
    this.#connection = undefined
    connection?.destroy()
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller
    this.sent = true
    this.#connection?.expectResponse()
  }

  onRequestUpgrade(_: unknown, statusCode: number, headers: IncomingHttpHeaders, socket: Duplex): void {
    this.#connection?.letGoOf(socket)
    this.upgraded = socket.on('error', () => socket.destroy())
    if (this.#stopWaiting()) this.#listener.headArrived({ status: statusCode, reason: '', headers })
    else socket.destroy()
  }

  onResponseStart(_: unknown, statusCode: number, headers: IncomingHttpHeaders, reason = ''): void {
    if (statusCode < 200) return
    if (statusCode > 599) throw new Error(`The status ${statusCode} is not valid`)
    // A service that refuses a body and hangs up without reading it resets the connection after a whole answer.
    const refusesBody = statusCode >= 400 && this.#outbound.body !== undefined
    this.#endsAtClose = !refusesBody && !headers['content-length'] && !headers['transfer-encoding']
    // How IIS says that it has signed in the connection, by whatever scheme.
    if (this.#connection && headers['persistent-auth'] === 'true') this.#connection.signedIn = true
    if (this.#stopWaiting()) this.#listener.headArrived({ status: statusCode, reason, headers })
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (this.#connection) this.#listener.bodyChunk(chunk)
  }

  onResponseEnd(): void {
    const connection = this.#connection
    if (!connection) return
    if (connection.wasReset && this.#endsAtClose) {
      this.onResponseError(undefined, BODY_RESET)
      return
    }
    this.#connection = undefined
    connection.reused = true
    this.#listener.bodyEnded()
    this.#replica.giveBack(connection)
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    const connection = this.#connection
    if (!connection) return
    const neverOpened = this.#controller === undefined
    const stale = !neverOpened && connection.reused && !connection.responseBegan && SOCKET_CLOSED.has(error.code)
    this.#connection = undefined
    connection.destroy()

    // An argument that undici rejects is this request's fault, and no sign of a dead replica.
    if (neverOpened) this.failure = error.code === 'UND_ERR_INVALID_ARG' ? 'unmeasured' : 'unreachable'
    else this.failure = this.timedOut ? 'timeout' : 'failed'
    if (this.failure === 'unreachable') this.#replica.logFailure(error, 'replica is down')
    // Each replica that is unreachable is ejected, so these attempts come to an end.
    const mayRetry = !this.#retried || (this.failure === 'unreachable' && this.#listener.hasSpareReplica())
    if (mayRetry && !this.timedOut && (neverOpened || (stale && this.#isRepeatable()))) {
      this.#retried = true
      this.#attempt(stale ? 'unmeasured' : this.failure)
      return
    }

    if (!neverOpened && !this.timedOut) this.#replica.logFailure(error, 'replica broke off a call')
    this.#stopWaiting()
    this.#listener.callFailed()
  }

  #attempt(retry: Outcome | undefined): void {
    const { method, path, headers, body, upgrade } = this.#outbound
    this.#replica = this.#listener.nextReplica(retry)
    this.#connection = this.#replica.take(retry !== undefined)
    this.#controller = undefined
    // The replica sets the real TLS name. A constant here stops undici from reconnecting whenever Host changes.
    const servername = 'replica'
    // By default undici closes the socket after a HEAD, and a sign-in would go with it.
    const reset = this.#connection.signedIn ? false : undefined
    const options = { method, path, headers, body, upgrade, servername, reset }
    this.#connection.client.dispatch(options, this)
  }

  #isRepeatable(): boolean {
    const { method, body } = this.#outbound
    return IDEMPOTENT.has(method) && !(body instanceof Readable)
  }

  /** Returns whether it was still waiting for the head. */
  #stopWaiting(): boolean {
    const waited = this.#awaitsHead
    this.#awaitsHead = false
    clearTimeout(this.#deadline)
    return waited
  }

  static #expire(call: UpstreamCall): void {
    call.timedOut = true
    call.onResponseError(undefined, DEADLINE_PASSED)
  }
}
