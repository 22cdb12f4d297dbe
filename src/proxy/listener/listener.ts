import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http'
import { createServer as createTlsServer, Server as TlsServer } from 'node:https'
import { type AddressInfo, isIPv6, Server as NetServer, type Socket } from 'node:net'
import { TLSSocket } from 'node:tls'
import { systemClock } from '../../clock.ts'
import { Accepts } from '../../fastify/accepts.ts'
import { Batcher } from '../../fastify/batcher.ts'
import { ClientConnection, connectionOf, type OpenRequest } from '../../fastify/client-connection.ts'
import * as problems from '../../fastify/messages/problems.ts'
import { isInRanges } from '../../policy/address-ranges.ts'
import type { BadRequest } from '../../telemetry/observer.ts'
import { HalfCloseProbe, keepHalfOpenConnections } from '../workarounds/half-close.ts'
import { Acceptor } from './acceptor.ts'
import { drain } from './drain.ts'
import { Http2Connection } from './http2-connection.ts'
import { Http2Listener, parsePreface } from './http2-listener.ts'
import { closeIdleConnections, type ListenerPolicy } from './idle-connections.ts'
import { readOpening } from './opening-bytes.ts'
import { RefusalPacer } from './refusal-pacer.ts'
import { declineUpgrade, isWebSocketHandshake, responseToHandshake } from './upgrades.ts'

export interface Address {
  /** Empty for every address: IPv6 and IPv4, or IPv4 alone where there is no IPv6. */
  readonly host: string
  readonly port: number
}

export type RequestHandler = (incoming: IncomingMessage, outgoing: ServerResponse, connection: ClientConnection) => void

const ALPNProtocols = ['h2', 'http/1.1']
const TCP_KEEP_ALIVE_MS = 60_000
const HEADERS_CHECK_INTERVAL_MS = 250
/** How many connections over the limit are told so at once. Beyond that they are closed unanswered. */
const MAX_SURPLUS = 512
/** How long a surplus connection has to send its request, and a refused one to read its answer. */
const GRACE_MS = 1000

/** The public port: its connections, their limits, and whatever is refused before it is a request. */
export class Listener {
  readonly server: Server
  readonly #pacer = new RefusalPacer(systemClock)
  readonly #connections = new Map<Socket, ClientConnection>()
  readonly #onBadRequest: (reason: BadRequest) => void
  readonly #acceptor: Acceptor
  readonly #http2 = new Http2Listener(
    () => this.#policy.server,
    (incoming, outgoing) => this.#onRequest(incoming, outgoing, connectionOf(incoming)),
  )
  readonly #accepts = new Accepts()
  readonly #batcher = new Batcher(
    (incoming: IncomingMessage, outgoing: ServerResponse) => this.#handle(incoming, outgoing),
    this.#accepts.defer,
  )
  readonly #onRequest: RequestHandler
  #policy: ListenerPolicy
  #surplus = 0
  #closing = false

  constructor(policy: ListenerPolicy, onRequest: RequestHandler, onBadRequest: (reason: BadRequest) => void) {
    const settings = policy.server
    const options = {
      keepAlive: true,
      keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
      keepAliveTimeout: 0,
      connectionsCheckingInterval: HEADERS_CHECK_INTERVAL_MS,
      // A large upload may take any time, so long as it keeps moving.
      requestTimeout: 0,
      // Node's own refusal would have no body.
      requireHostHeader: false,
      // From Node 24.12, a request with no body then costs no stream events.
      optimizeEmptyRequests: true,
    }
    this.server = settings.tls
      ? createTlsServer({ ...options, ...settings.tls, handshakeTimeout: settings.headersTimeoutMs, ALPNProtocols })
      : createServer(options)
    // By default Node silently drops the headers after the 2,000th. Their size is limit enough.
    this.server.maxHeadersCount = 0
    keepHalfOpenConnections(this.server)
    this.#acceptor = new Acceptor(this.server, {
      policy: (): ListenerPolicy => this.#policy,
      accepted: (socket, tcp): void => this.#accept(socket, tcp),
      badRequest: onBadRequest,
    })
    this.server.on('clientError', (error, socket) => this.#onClientError(error, socket as Socket))
    this.server.on('connect', (_, socket) => this.#turnAway(socket as Socket, 'malformed', problems.NO_CONNECT))
    this.server.on('drop', () => onBadRequest('too_many_connections'))
    this.#takeRequests()
    this.#onRequest = onRequest
    this.#onBadRequest = onBadRequest
    this.#policy = policy
    this.configure(policy)
  }

  get usesTls(): boolean {
    return this.server instanceof TlsServer
  }

  /** A new header size or certificate applies to new connections. */
  configure(policy: ListenerPolicy): void {
    const settings = policy.server
    if (settings.tls && this.server instanceof TlsServer) this.server.setSecureContext(settings.tls)
    this.#policy = policy
    Object.assign(this.server, {
      maxHeaderSize: settings.maxHeaderBytes,
      headersTimeout: settings.headersTimeoutMs,
      maxConnections: settings.maxConnections + MAX_SURPLUS,
    })
  }

  /** Once it is listening. An empty `host` is shown as the address that it stands for. */
  urlFor(host: string): string {
    const bound = this.server.address() as AddressInfo
    const name = host || bound.address
    return `${this.usesTls ? 'https' : 'http'}://${isIPv6(name) ? `[${name}]` : name}:${bound.port}`
  }

  /** From now on each response closes its connection, which sends the client back to its load balancer. */
  stopKeepingAlive(): void {
    this.#closing = true
    for (const connection of this.#connections.values()) connection.closeSoon()
  }

  /** Resolves with the number of requests that were still open at the deadline. */
  async close(deadline: Promise<void>): Promise<number> {
    // The HTTP server's own `close` destroys connections whose last response is still being sent, so it comes last.
    NetServer.prototype.close.call(this.server)
    const cut = await drain(this.#connections, deadline)
    this.server.close()
    this.#acceptor.close()
    return cut
  }

  #takeRequests(): void {
    const { server } = this
    const batcher = this.#batcher
    server.on('connection', this.#accepts.note)
    server.on('request', batcher.add).on('checkContinue', batcher.add).on('checkExpectation', batcher.add)
    server.on('upgrade', (incoming, socket, early) => this.#onUpgrade(incoming, socket as Socket, early))
    for (const event of ['clientError', 'connect', 'upgrade']) server.prependListener(event, batcher.flush)
    server.once('listening', () => {
      const sweeps = closeIdleConnections(this.#connections, () => this.#policy, systemClock)
      server.on('close', () => sweeps.cancel())
    })
  }

  #onUpgrade(incoming: IncomingMessage, socket: Socket, early: Buffer): void {
    const connection = this.#connections.get(socket) as ClientConnection
    if (!isWebSocketHandshake(incoming)) {
      declineUpgrade(incoming, connection, early, () => this.#acceptor.serveHttp1(socket))
      return
    }
    // A handshake pipelined behind an unfinished response has no way to be answered.
    try {
      const outgoing = responseToHandshake(incoming, socket, early)
      connection.upgrading = true
      this.#handle(incoming, outgoing)
    } catch {
      socket.destroy()
    }
  }

  #handle(incoming: IncomingMessage, outgoing: ServerResponse): void {
    // A connection that has had its last answer may still be sending.
    const connection = incoming.socket.writable && this.#connections.get(incoming.socket)
    if (connection) this.#onRequest(incoming, outgoing, connection)
  }

  #accept(socket: Socket, tcp: Socket): void {
    const connection = new ClientConnection(socket, { tcp, pacer: this.#pacer })
    connection.surplus = this.#connections.size - this.#surplus >= this.#policy.server.maxConnections
    connection.closing = this.#closing || connection.surplus
    this.#connections.set(socket, connection)
    socket.once('close', () => {
      this.#connections.delete(socket)
      if (connection.surplus) this.#surplus--
    })
    // Node's own listener goes when a request offers an upgrade.
    socket.on('error', () => socket.destroy())
    if (connection.surplus) {
      this.#surplus++
      setTimeout(() => this.#turnAway(socket, 'too_many_connections', problems.TOO_MANY_CONNECTIONS), GRACE_MS).unref()
    }
    if (socket instanceof TLSSocket) this.#serve(connection, socket.alpnProtocol === 'h2')
    else this.#readPreface(connection)
  }

  #readPreface(connection: ClientConnection): void {
    const { socket } = connection
    const timer = setTimeout(() => this.#onSlowHeaders(connection), this.#policy.server.headersTimeoutMs)
    socket.once('close', () => clearTimeout(timer))
    readOpening(socket, parsePreface, ({ isHttp2 }): void => {
      clearTimeout(timer)
      // It may have been turned away meanwhile.
      if (socket.writable) this.#serve(connection, isHttp2)
    })
  }

  #serve(connection: ClientConnection, isHttp2: boolean): void {
    const { socket } = connection
    if (isHttp2) {
      this.#connections.set(socket, this.#http2.serve(connection))
      return
    }
    this.#acceptor.serveHttp1(socket)
    socket.allowHalfOpen = true
    socket.resume().once('end', () => {
      this.#batcher.flush()
      if (connection.open.length > 0) new HalfCloseProbe(connection).look()
    })
  }

  /** A proxy may connect ahead of need. Until it sends something, its connection is merely idle. */
  #onSlowHeaders({ socket, peerAddress }: ClientConnection): void {
    const isSpare = socket.bytesRead === 0 && isInRanges(this.#policy.trustedProxies, peerAddress)
    if (!isSpare) this.#turnAway(socket, 'slow_client', problems.SLOW_HEADERS)
  }

  #onClientError({ code = '' }: NodeJS.ErrnoException, socket: Socket): void {
    const connection = this.#connections.get(socket)
    if (!connection) {
      socket.destroy()
    } else if (code === 'HPE_HEADER_OVERFLOW') {
      this.#turnAway(socket, 'headers_too_large', problems.headersTooLarge(this.#policy.server.maxHeaderBytes))
    } else if (code === 'ERR_HTTP_REQUEST_TIMEOUT') {
      this.#onSlowHeaders(connection)
    } else if (code.startsWith('HPE_') && code !== 'HPE_INVALID_EOF_STATE') {
      this.#turnAway(socket, 'malformed', problems.UNREADABLE)
    } else {
      socket.destroy()
    }
  }

  #turnAway(socket: Socket, reason: BadRequest, problem: problems.Problem): void {
    if (!socket.writable) return
    const connection = this.#connections.get(socket)
    this.#onBadRequest(reason)
    // With an earlier request unanswered, the client would take this answer for that one's.
    if (connection instanceof Http2Connection || connection?.open.some((request) => !isArriving(request))) {
      connection.cut()
      return
    }
    connection?.abandonAll()
    socket.end(problems.asResponse(problem))
    setTimeout(() => socket.destroy(), GRACE_MS).unref()
  }
}

/** Whether it is still being read and has no answer yet, so that a parse error on the connection is its own. */
function isArriving({ client }: OpenRequest): boolean {
  return !client.incoming.complete && !client.outgoing.headersSent
}
