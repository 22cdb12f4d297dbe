import type { Server } from 'node:http'
import type { Socket } from 'node:net'
import type { ClientConnection } from '../../fastify/client-connection.ts'

/** Every response starts with this, whatever it turns out to be. */
const STATUS_LINE_START = 'HTTP/1.1 '
/** A chunk's size may have leading zeros. Some parsers allow only 16 digits. */
const MAX_ZEROS = 8
/** The reset takes a round trip, and several probes to pass a TCP proxy, so looks start quick and slow down. */
const FIRST_LOOK_MS = 2
const BACKOFF = 3
const SLOWEST_LOOK_MS = 1000
const NOTHING = Buffer.alloc(0)

/**
 * A workaround: Node ends a connection when its client stops sending, unless this undocumented setting is on.
 * test/gateway/half-close.test.ts fails if it stops working.
 */
export function keepHalfOpenConnections(server: Server): void {
  Object.assign(server, { httpAllowHalfOpen: true })
}

/**
 * A client that has left and one that has only finished sending both send a FIN. Only a write tells them apart: the
 * first answers it with a reset, and the next write then closes the socket. So this sends, a byte at a time, what the
 * response was going to start or go on with anyway, and a client that is still there sees nothing unusual.
 */
export class HalfCloseProbe {
  readonly #connection: ClientConnection
  /** How much of the next status line has been sent. */
  #sentAhead = 0
  #zeros = 0

  constructor(connection: ClientConnection) {
    this.#connection = connection
    // A silent body that is not chunked has no byte to spare. There TCP's own probes find a client that has gone.
    connection.socket.setKeepAlive(true, SLOWEST_LOOK_MS)
  }

  look(nextInMs = FIRST_LOOK_MS): void {
    const { socket, open } = this.#connection
    const outgoing = open[0]?.client.outgoing
    if (!outgoing || !socket.writable) return
    // Anything that is still being written is a probe already.
    if (outgoing.socket === socket && socket.writableLength === 0) {
      if (!outgoing.headersSent) this.#sendAhead(socket)
      else if (outgoing.chunkedEncoding && this.#zeros++ < MAX_ZEROS) socket.write('0')
      // An empty write finds a reset sooner than the next byte would, though not through TLS.
      if (socket.writable) socket.write(NOTHING)
    }
    setTimeout(() => this.look(Math.min(nextInMs * BACKOFF, SLOWEST_LOOK_MS)), nextInMs).unref()
  }

  /**
   * A workaround: Node cannot send part of a head, so this socket's `write` is wrapped until the head comes, to leave
   * out what has been sent. An interim response would need no wrapping, but HTTP/1.0 has none, and the scripts that
   * half-close mostly take it for the answer.
   */
  #sendAhead(socket: Socket): void {
    const next = STATUS_LINE_START[this.#sentAhead]
    if (next === undefined) return
    const { write } = Object.getPrototypeOf(socket) as Socket
    Reflect.apply(write, socket, [next])
    this.#sentAhead++
    socket.write = (data: string | Uint8Array, ...rest: unknown[]): boolean => {
      if (data.length === 0) return Reflect.apply(write, socket, [data, ...rest])
      const unsent = data.slice(this.#sentAhead)
      this.#sentAhead = 0
      socket.write = write
      return Reflect.apply(write, socket, [unsent, ...rest])
    }
  }
}
