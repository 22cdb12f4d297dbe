import type { IncomingHttpHeaders } from 'node:http'
import type { Duplex } from 'node:stream'
import type { Dispatcher } from 'undici'
import type { Outcome } from '../../shedding/work.ts'
import { DEADLINE_PASSED, UpstreamCall } from './upstream-call.ts'
import type { ConnectionSource, UpstreamConnection } from './upstream-connection.ts'

const SOCKET_CLOSED = new Set<string | undefined>(['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'])
const NO_COMMON_PROTOCOL = 'ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL'
const BODY_RESET = Object.assign(new Error('The connection was reset during the body'), { code: 'ECONNRESET' })

/** A call on an HTTP/1.1 connection, which it has to itself until it ends. */
export class Http1Call extends UpstreamCall implements Dispatcher.DispatchHandler {
  #replica!: ConnectionSource
  /** Set while the call is under way. */
  #connection: UpstreamConnection | undefined
  /** Set once this attempt has a socket. */
  #controller: Dispatcher.DispatchController | undefined
  /** Whether the body ends when its connection does, so that only a reset shows it to be cut short. */
  #endsAtClose = false

  pause(): void {
    this.#controller?.pause()
  }

  resume(): void {
    if (this.#connection) this.#controller?.resume()
  }

  destroy(): void {
    this.stopWaiting()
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
    if (this.stopWaiting()) this.listener.headArrived({ status: statusCode, reason: '', headers })
    else socket.destroy()
  }

  onResponseStart(_: unknown, statusCode: number, headers: IncomingHttpHeaders, reason = ''): void {
    if (statusCode < 200) return
    if (statusCode > 599) throw new Error(`The status ${statusCode} is not valid`)
    // A service that refuses a body and hangs up without reading it resets the connection after a whole answer.
    const refusesBody = statusCode >= 400 && this.outbound.body !== undefined
    this.#endsAtClose = !refusesBody && !headers['content-length'] && !headers['transfer-encoding']
    // How IIS says that it has signed in the connection, by whatever scheme.
    if (this.#connection && headers['persistent-auth'] === 'true') this.#connection.signedIn = true
    if (this.stopWaiting()) this.listener.headArrived({ status: statusCode, reason, headers })
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (this.#connection) this.listener.bodyChunk(chunk)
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
    this.listener.bodyEnded()
    this.#replica.giveBack(connection)
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    const connection = this.#connection
    if (!connection) return
    const neverOpened = this.#controller === undefined
    const stale = !neverOpened && connection.reused && !connection.responseBegan && SOCKET_CLOSED.has(error.code)
    this.#connection = undefined
    connection.destroy()

    if (neverOpened) this.failure = this.#isOwnFault(error) ? 'unmeasured' : 'unreachable'
    else this.failure = this.timedOut ? 'timeout' : 'failed'
    if (this.failure === 'unreachable') this.#replica.logFailure(error, 'replica is down')
    const isSafe = neverOpened || (stale && this.isRepeatable())
    if (isSafe && this.retry(stale ? 'unmeasured' : this.failure)) return

    if (!neverOpened && !this.timedOut) this.#replica.logFailure(error, 'replica broke off a call')
    this.stopWaiting()
    this.listener.callFailed()
  }

  protected attempt(retry: Outcome | undefined): void {
    const { method, path, headers, body, upgrade } = this.outbound
    this.#replica = this.replicas.next(retry)
    this.#connection = this.#replica.take(retry !== undefined)
    this.#controller = undefined
    // The replica sets the real TLS name. A constant here stops undici from reconnecting whenever Host changes.
    const servername = 'replica'
    // By default undici closes the socket after a HEAD, and a sign-in would go with it.
    const reset = this.#connection.signedIn ? false : undefined
    const options = { method, path, headers, body, upgrade, servername, reset }
    this.#connection.client.dispatch(options, this)
  }

  protected expire(): void {
    this.onResponseError(undefined, DEADLINE_PASSED)
  }

  /** No sign of a dead replica: an argument that undici rejects, or a WebSocket to a service that speaks only HTTP/2. */
  #isOwnFault({ code }: NodeJS.ErrnoException): boolean {
    return code === 'UND_ERR_INVALID_ARG' || (code === NO_COMMON_PROTOCOL && this.outbound.upgrade !== undefined)
  }
}
