import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http'
import {
  Http2ServerRequest,
  Http2ServerResponse,
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Stream,
} from 'node:http2'
import { Batcher } from '../../fastify/batcher.ts'
import { ClientConnection } from '../../fastify/client-connection.ts'
import type { ServerSettings } from '../../policy/model.ts'
import { CONNECTION_WINDOW_BYTES, sessionOptions } from '../http2-options.ts'
import { BrowserLanes } from './browser-lanes.ts'
import { Http2Connection } from './http2-connection.ts'
import { type Opening, startsWith } from './opening-bytes.ts'

/** A gRPC client has one connection, and queues what is over this by itself, where no class is seen. */
const MAX_STREAMS_PER_CONNECTION = 1000
const PREFACE_START = Buffer.from('PRI * HTTP/2.0')

/** Tells a client that knows beforehand that the port speaks HTTP/2, and needs no TLS to learn it. */
export function parsePreface(bytes: Buffer): (Opening & { isHttp2: boolean }) | undefined {
  const isHttp2 = startsWith(bytes, PREFACE_START)
  return isHttp2 === undefined ? undefined : { length: 0, isHttp2 }
}

/** The listener's HTTP/2 side. It presents each stream as a request on a connection of its own. */
export class Http2Listener {
  readonly #settings: () => ServerSettings
  readonly #batcher: Batcher<[IncomingMessage, ServerResponse]>
  #openStreams = 0

  constructor(settings: () => ServerSettings, onRequest: RequestListener) {
    this.#settings = settings
    this.#batcher = new Batcher((incoming, outgoing) => {
      // A stream that was reset as soon as it was opened costs nothing more.
      if (!(incoming as unknown as Http2ServerRequest).stream.closed) onRequest(incoming, outgoing)
    })
  }

  /** Returns what now stands for the connection. */
  serve(accepted: ClientConnection): Http2Connection {
    // Twice the limit, because Node resets a stream that is over this one, and the client should be told why.
    const options = sessionOptions(2 * this.#settings().maxHeaderBytes, MAX_STREAMS_PER_CONNECTION)
    // Here a client ends a request with a frame, so one that ends its socket has left.
    accepted.socket.allowHalfOpen = false
    const session = performServerHandshake(accepted.socket, options)
    const connection = new Http2Connection(accepted, session)
    const forStreams = { tcp: accepted.socket, lanes: new BrowserLanes() }
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES)
    // Node closes the session, and with it each stream.
    session.on('error', () => {})
    session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, raw: string[]) => {
      const incoming = new Http2ServerRequest(stream, headers, {}, raw)
      const outgoing = new Http2ServerResponse(stream)
      if (stream.destroyed) return
      this.#track(connection, new ClientConnection(incoming.socket, forStreams, stream))
      this.#batcher.add(incoming as unknown as IncomingMessage, outgoing as unknown as ServerResponse)
    })
    return connection
  }

  #track(connection: Http2Connection, stream: ClientConnection): void {
    stream.surplus = ++this.#openStreams > this.#settings().maxConnections || connection.surplus
    connection.streams.add(stream)
    // Only now, or a client would go on connecting with nothing served.
    if (++connection.received === 1 && connection.closing) connection.closeSoon()
    stream.socket.once('close', () => {
      this.#openStreams--
      connection.streamClosed(stream)
    })
  }
}
