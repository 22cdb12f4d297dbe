import type { Server, Socket } from 'node:net'
import { Server as TlsServer } from 'node:tls'
import { peerAddress } from '../../identity/client-address.ts'
import { isInRanges } from '../../policy/address-ranges.ts'
import type { BadRequest } from '../../telemetry/observer.ts'
import { type Step, takeListeners } from '../workarounds/connection-steps.ts'
import { type Ends, setEnds } from '../workarounds/socket-ends.ts'
import type { ListenerPolicy } from './idle-connections.ts'
import { readOpening } from './opening-bytes.ts'
import { parseProxyHeader } from './proxy-protocol.ts'

export interface AcceptorOwner {
  policy(): ListenerPolicy
  /** `socket` is ready for HTTP, and reports the client's address. `tcp` is the same, or the one beneath its TLS. */
  accepted(socket: Socket, tcp: Socket): void
  badRequest(reason: BadRequest): void
}

/** Takes a new connection through a PROXY header and a TLS handshake, where there are any. */
export class Acceptor {
  /** Gives an accepted socket to Node's HTTP/1 parser. */
  readonly serveHttp1: Step
  readonly #owner: AcceptorOwner
  readonly #startTls: Step | undefined
  /** A TLS socket does not say which one it wraps, so those in their handshake are found by their two ends. */
  readonly #handshaking = new Map<string, { tcp: Socket; ends: Ends | undefined }>()
  readonly #awaitingHeader = new Set<Socket>()

  constructor(server: Server, owner: AcceptorOwner) {
    const usesTls = server instanceof TlsServer
    this.#owner = owner
    this.serveHttp1 = takeListeners(server, usesTls ? 'secureConnection' : 'connection')
    this.#startTls = usesTls ? takeListeners(server, 'connection') : undefined
    server.on('connection', (tcp: Socket) => this.#onConnection(tcp))
    server.on('secureConnection', (socket: Socket) => this.#onSecure(socket))
  }

  /** Closes the connections that have not been accepted yet. */
  close(): void {
    for (const tcp of this.#awaitingHeader) tcp.destroy()
    for (const { tcp } of this.#handshaking.values()) tcp.destroy()
  }

  #onConnection(tcp: Socket): void {
    const policy = this.#owner.policy()
    const { proxyProtocol, headersTimeoutMs } = policy.server
    const mayHaveHeader = proxyProtocol && isInRanges(policy.trustedProxies, peerAddress(tcp.remoteAddress ?? ''))
    if (mayHaveHeader) this.#readProxyHeader(tcp, headersTimeoutMs)
    else this.#proceed(tcp, undefined)
  }

  #readProxyHeader(tcp: Socket, timeoutMs: number): void {
    const turnAway = (reason: BadRequest): void => {
      this.#owner.badRequest(reason)
      tcp.destroy()
    }
    const timer = setTimeout(turnAway, timeoutMs, 'slow_client')
    const stopWaiting = (): void => {
      clearTimeout(timer)
      this.#awaitingHeader.delete(tcp)
    }
    this.#awaitingHeader.add(tcp)
    tcp.on('error', () => tcp.destroy()).once('close', stopWaiting)
    readOpening(tcp, parseProxyHeader, ({ isMalformed, ends }): void => {
      stopWaiting()
      if (isMalformed) turnAway('malformed')
      else this.#proceed(tcp, ends)
    })
  }

  #proceed(tcp: Socket, ends: Ends | undefined): void {
    if (!this.#startTls) {
      this.#accept(tcp, tcp, ends)
      return
    }
    const key = keyOf(tcp)
    this.#handshaking.set(key, { tcp, ends })
    tcp.once('close', () => this.#handshaking.get(key)?.tcp === tcp && this.#handshaking.delete(key))
    this.#startTls(tcp)
  }

  #onSecure(socket: Socket): void {
    const key = keyOf(socket)
    const beneath = this.#handshaking.get(key)
    this.#handshaking.delete(key)
    // A socket that has been reset already has no ends.
    if (beneath) this.#accept(socket, beneath.tcp, beneath.ends)
    else socket.destroy()
  }

  /** The client's ends go on the socket, so that a plugin's `request.ip` is the client's too. */
  #accept(socket: Socket, tcp: Socket, ends: Ends | undefined): void {
    if (ends) setEnds(socket, ends)
    this.#owner.accepted(socket, tcp)
  }
}

function keyOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`
}
