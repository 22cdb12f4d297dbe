import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Http2Stream } from 'node:http2'
import type { Socket } from 'node:net'
import type { TLSSocket } from 'node:tls'
import type { Classified } from '../engine/request.ts'
import { peerAddress } from '../identity/client-address.ts'
import type { Address } from '../policy/address-ranges.ts'

/** A request that has not been answered in full. */
export interface OpenRequest {
  readonly client: { readonly incoming: IncomingMessage; readonly outgoing: ServerResponse }
  clientLeft(): void
}

/** What the gateway's own listener adds to a connection. An application's server gives none of it. */
export interface Accepted {
  /** The socket beneath a TLS one. */
  readonly tcp: Socket
  /** Says when a refusal may be sent. HTTP/2 has none, since held streams would keep out the same client's critical calls. */
  readonly pacer?: { mustHold(): boolean; hold(send: () => void): void }
  readonly lanes?: Lanes
}

/** Says when each of an HTTP/2 connection's requests may be charged. */
export interface Lanes {
  enter(stream: ClientConnection, userAgent: string | undefined, request: Classified, proceed: () => void): void
}

const bySocket = new WeakMap<Socket, ClientConnection>()
const BROKEN = new Error('The response was cut short')

/** Under HTTP/2 a request's `socket` stands for its stream, so there each request has a connection of its own. */
export function connectionOf(incoming: IncomingMessage): ClientConnection {
  const { socket, stream } = incoming as IncomingMessage & { stream?: Http2Stream }
  return bySocket.get(socket) ?? new ClientConnection(socket, undefined, stream)
}

/**
 * One client's connection. The socket's `close` is the only sign of a client leaving that Node gives for every
 * request, pipelined ones included, and listening here costs nothing per request.
 */
export class ClientConnection {
  readonly socket: Socket
  readonly accepted: Accepted | undefined
  /** The HTTP/2 stream that it stands for. */
  readonly stream: Http2Stream | undefined
  readonly peer: string
  readonly peerAddress: Address
  readonly port: string | undefined
  readonly scheme: 'http' | 'https'
  readonly open: OpenRequest[] = []
  /** How many requests it has carried. */
  received = 0
  /** It came in over `maxConnections`, and is kept only to be told so. */
  surplus = false
  /** Its next response is its last. */
  closing = false
  /** Its last request is a WebSocket handshake, after which Node reads no more of it. */
  upgrading = false
  /** A request on it has come through a proxy, trusted or not, so it may carry many clients' requests. */
  forwardsForOthers = false
  /** Its client has given up on a request. */
  wasLeft = false
  /** Its response has no length and no chunks, so closing it would tell the client that the body is whole. */
  bodyEndsAtClose = false

  constructor(socket: Socket, accepted?: Accepted, stream?: Http2Stream) {
    this.socket = socket
    this.accepted = accepted
    this.stream = stream
    this.peer = (socket.remoteAddress ?? '').replace(/^::ffff:(?=\d+\.)/, '')
    this.peerAddress = peerAddress(this.peer)
    this.port = socket.localPort?.toString()
    this.scheme = (socket as TLSSocket).encrypted ? 'https' : 'http'
    bySocket.set(socket, this)
    socket.once('close', () => this.abandonAll())
    if (stream) this.#watchForReset(stream)
  }

  /** Whether it has nothing to answer and nothing left to send. */
  get idle(): boolean {
    return this.open.length === 0 && this.socket.writableLength === 0
  }

  /** Changes whenever the client uses it. */
  get progress(): number {
    return this.socket.bytesRead
  }

  closeSoon(): void {
    this.closing = true
  }

  closeIdle(): void {
    this.socket.destroy()
  }

  /** Closes it so that the client sees any response under way as broken. */
  cut(): void {
    // A socket that is already shutting down cannot be reset.
    if (this.bodyEndsAtClose && this.socket.writable) this.accepted?.tcp.resetAndDestroy()
    // With no error a stream is reset with NO_ERROR, which suits only an answer that has all been sent.
    if (this.stream) this.stream.destroy(this.stream.state.localClose ? undefined : BROKEN)
    else if (this.socket.destroy) this.socket.destroy()
    // The socket of `app.inject` is only an event emitter.
    else for (const { client } of [...this.open]) client.outgoing.destroy()
  }

  /** Newest first, so that a slot freed by one is not handed to another from the same dead connection. Returns how many. */
  abandonAll(): number {
    const count = this.open.length
    this.wasLeft ||= count > 0
    for (let request = this.open.pop(); request; request = this.open.pop()) request.clientLeft()
    return count
  }

  forget(request: OpenRequest): void {
    const { open } = this
    if (open[open.length - 1] === request) open.pop()
    else if (open.includes(request)) open.splice(open.indexOf(request), 1)
  }

  /** Node ends the body of a request that was reset as if it were whole, and keeps its stream until that is read. */
  #watchForReset(stream: Http2Stream): void {
    const release = (): unknown => stream.destroy()
    stream.on('error', () => setImmediate(release))
    stream.once('aborted', (): void => {
      this.abandonAll()
      process.nextTick(release)
    })
  }
}
