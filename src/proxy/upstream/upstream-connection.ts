import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { TLSSocket } from 'node:tls'
import { type buildConnector, Client } from 'undici'
import { MAX_RESPONSE_HEADER_BYTES } from '../messages/response-headers.ts'
import { keepEarlyAnswers } from '../workarounds/early-answer.ts'
import { InterimResponses } from '../workarounds/interim-responses.ts'
import type { SessionUser } from './http2-sessions.ts'

/** A sign-in ends with its socket, so that socket outlives the 4 s for which undici keeps an idle one. */
const SIGNED_IN_IDLE_MS = 600_000
const NOTHING = Buffer.alloc(0)

/** Where a call gets its connection, and where that goes afterwards. */
export interface ConnectionSource {
  /** A `fresh` connection cannot be stale. */
  take(fresh: boolean): UpstreamConnection
  giveBack(connection: UpstreamConnection): void
  /** For an `h2` upstream. A call that is `alone` shares its connection with no other. */
  takeSession(user: SessionUser, alone: boolean): void
  /** The client is told nothing of the cause, so the operator is. */
  logFailure(error: NodeJS.ErrnoException, message: string): void
}

/** One socket's worth of undici. It reconnects by itself when its socket has closed. */
export class UpstreamConnection {
  readonly client: Client
  /** Whether its socket has carried a response before, and so may have gone stale since. */
  reused = false
  /** The upstream may take whoever uses it for the client that signed in on it, so it must never be pooled. */
  signedIn: boolean
  /** Whether its socket ended with a reset. undici reports that as the end of a body that has no length. */
  wasReset = false
  /** Whether any byte has come since the latest request was sent. */
  responseBegan = false
  readonly #interim = new InterimResponses()

  constructor(url: string, connect: buildConnector.connector, signedIn: boolean) {
    this.signedIn = signedIn
    this.client = new Client(url, {
      connect: (options, callback): void =>
        connect(options, (...result) => {
          this.reused = false
          this.wasReset = false
          if (result[1]) this.#watchForReset(result[1])
          callback(...result)
          // undici now listens for `readable`, so this sees each chunk as undici reads it, and takes none away.
          result[1]?.on('data', this.#onData)
        }),
      // undici's timers are coarse and cut idle streams. Each call keeps its own deadline.
      headersTimeout: 0,
      bodyTimeout: 0,
      maxHeaderSize: MAX_RESPONSE_HEADER_BYTES,
      ...(signedIn && { keepAliveTimeout: SIGNED_IN_IDLE_MS }),
    })
  }

  expectResponse(): void {
    this.responseBegan = false
    this.#interim.expectResponse()
  }

  /** After a 101. A socket with a `data` listener would flow, and lose what comes before it is piped. */
  letGoOf(socket: Duplex): void {
    socket.off('data', this.#onData)
  }

  /** A call under way finishes first. */
  close(): void {
    this.client.close(ignore)
  }

  destroy(): void {
    this.client.destroy(ignore)
  }

  readonly #onData = (chunk: Buffer): void => {
    this.responseBegan = true
    this.#interim.scan(chunk)
  }

  /** These listeners run before undici's. */
  #watchForReset(socket: Socket): void {
    const note = (code: string | undefined): void => {
      this.wasReset ||= code === 'ECONNRESET'
    }
    keepEarlyAnswers(socket, note)
    socket.on('error', (error: NodeJS.ErrnoException) => note(error.code))
    // libuv reports a reset that arrives together with data as a clean end. An empty write finds the error, but TLS
    // swallows it. There the sign is that the socket no longer has a peer.
    socket.on('end', () => {
      if (socket instanceof TLSSocket) this.wasReset ||= socket.remoteAddress === undefined
      else if (socket.writable) socket.write(NOTHING)
    })
  }
}

function ignore(): void {}
