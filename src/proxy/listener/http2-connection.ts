import type { ServerHttp2Session } from 'node:http2'
import { ClientConnection } from '../../fastify/client-connection.ts'

/** A client reads the last of its answers, and then closes. Closing first could destroy them in transit. */
const FAREWELL_MS = 5000
/**
 * After 1,000 quick resets Node drops a connection with an error, and a gRPC client then fails its critical calls too.
 * Under overload, deadlines alone reach that. So the client is moved to a new connection first.
 */
const MAX_RESETS = 500

/** A connection that speaks HTTP/2. Its requests are open on its streams, each a `ClientConnection` of its own. */
export class Http2Connection extends ClientConnection {
  readonly streams = new Set<ClientConnection>()
  readonly #session: ServerHttp2Session
  #resets = 0
  #farewell: NodeJS.Timeout | undefined

  constructor({ socket, accepted, surplus, closing }: ClientConnection, session: ServerHttp2Session) {
    super(socket, accepted)
    this.#session = session
    this.surplus = surplus
    this.closing = closing
    // Before Node ends the streams, which it does oldest first.
    socket.prependOnceListener('close', () => this.abandonAll())
  }

  streamClosed(closed: ClientConnection): void {
    this.streams.delete(closed)
    this.forwardsForOthers ||= closed.forwardsForOthers
    if ((closed.wasLeft || closed.stream?.rstCode) && ++this.#resets === MAX_RESETS) this.closeSoon()
  }

  override get idle(): boolean {
    return this.streams.size === 0
  }

  /** Pings, and headers that never end, do not keep it open. */
  override get progress(): number {
    return this.received
  }

  /** Sends GOAWAY. The streams under way finish, and a client knows that any later one was not served. */
  override closeSoon(): void {
    // Node can loop until memory runs out if a session is destroyed inside one of its own events.
    setImmediate(() => this.#session.close())
  }

  override closeIdle(): void {
    this.closeSoon()
    this.#farewell ??= setTimeout(() => this.socket.destroy(), FAREWELL_MS).unref()
  }

  override abandonAll(): number {
    return [...this.streams].reduceRight((count, stream): number => count + stream.abandonAll(), 0)
  }
}
