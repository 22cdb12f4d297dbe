import { type ClientHttp2Session, connect } from 'node:http2'
import type { Socket } from 'node:net'
import { TLSSocket } from 'node:tls'
import { CONNECTION_WINDOW_BYTES, sessionOptions } from '../http2-options.ts'
import { MAX_RESPONSE_HEADER_BYTES } from '../messages/response-headers.ts'

/**
 * A server built on nghttp2, as Node's is, drops a connection with all of its calls after 1,000 quick resets. These
 * two keep a session below that, so that one client's cancellations never cost another its call.
 */
const MAX_CALLS = 256
const MAX_RESETS = 500
/** Stream ids run out at 2^31. */
const MAX_CALLS_IN_ALL = 2 ** 29
const IDLE_MS = 30_000

const NO_HTTP2 = Object.assign(new Error('The replica does not speak HTTP/2'), { code: 'EPROTO' })
const NO_SETTINGS = Object.assign(new Error('The replica sent no HTTP/2 settings in time'), { code: 'ETIMEDOUT' })
const GOING_AWAY = Object.assign(new Error('The replica closed a new connection'), { code: 'ECONNRESET' })

export type Dial = (done: (error: Error | null, socket: Socket | null) => void) => void

/** Gets a session that is open and has room, and must then `release` it. */
export type SessionUser = (result: Http2Session | Error) => void

/** One HTTP/2 connection to a replica. */
export class Http2Session {
  /** Set once the replica's settings have come. */
  client!: ClientHttp2Session
  /** Those that wait for it to open are counted too. */
  calls = 0
  /** It takes no new calls, and closes after its last. */
  retired = false
  /** The replica has promised that it did not act on any later stream. */
  lastStreamId = Infinity
  callsEnded = 0
  /** Undefined once it has opened, or failed to. */
  waiting: SessionUser[] | undefined = []
  #resets = 0

  release(wasReset: boolean): void {
    this.calls--
    if (wasReset) this.#resets++
    if (this.retired || this.#resets >= MAX_RESETS || ++this.callsEnded >= MAX_CALLS_IN_ALL) this.retire()
  }

  retire(): void {
    this.retired = true
    // Node can loop until memory runs out if a session is destroyed inside one of its own events.
    if (this.calls === 0) setImmediate(() => this.client?.destroy())
  }
}

/** A replica's HTTP/2 connections. Calls share the oldest that has room, and another opens when none has. */
export class Http2Sessions {
  readonly #origin: string
  readonly #dial: Dial
  readonly #settingsTimeoutMs: number
  #sessions: Http2Session[] = []
  /** The replica's limit on streams, as it last stated it. */
  #maxCalls = MAX_CALLS
  #retired = false

  constructor(origin: string, dial: Dial, settingsTimeoutMs: number) {
    this.#origin = origin
    this.#dial = dial
    this.#settingsTimeoutMs = settingsTimeoutMs
  }

  /** A call that is `alone` gets a connection that no other will ever use. */
  take(user: SessionUser, alone: boolean): void {
    const hasRoom = ({ retired, client, calls }: Http2Session): boolean =>
      !retired && !client?.closed && !client?.destroyed && calls < this.#maxCalls
    const session = (alone ? undefined : this.#sessions.find(hasRoom)) ?? this.#open(alone || this.#retired)
    session.calls++
    if (session.waiting) session.waiting.push(user)
    else user(session)
  }

  /** Calls under way finish first. */
  retire(): void {
    this.#retired = true
    for (const session of this.#sessions) session.retire()
  }

  #open(alone: boolean): Http2Session {
    const session = new Http2Session()
    session.retired = alone
    this.#sessions.push(session)
    this.#dial((error, socket): void => {
      if (socket && !(socket instanceof TLSSocket && socket.alpnProtocol !== 'h2')) {
        this.#greet(session, socket)
        return
      }
      socket?.destroy()
      this.#lose(session, error ?? NO_HTTP2)
    })
    return session
  }

  /** Nothing is sent before the replica's settings, so that its limit is known and a failure is safe to retry. */
  #greet(session: Http2Session, socket: Socket): void {
    const options = sessionOptions(MAX_RESPONSE_HEADER_BYTES, 0)
    const client = connect(this.#origin, { ...options, createConnection: (): Socket => socket })
    const timer = setTimeout(() => client.destroy(NO_SETTINGS), this.#settingsTimeoutMs)
    client.setLocalWindowSize(CONNECTION_WINDOW_BYTES)
    client.on('remoteSettings', ({ maxConcurrentStreams = MAX_CALLS }): void => {
      clearTimeout(timer)
      this.#maxCalls = Math.max(1, Math.min(MAX_CALLS, maxConcurrentStreams))
      session.client = client
      // Once Node has read the rest of what came with the settings, which may be a GOAWAY.
      if (session.waiting) setImmediate(() => this.#admitWaiting(session))
    })
    client.on('goaway', (_code, lastStreamId: number): void => {
      session.lastStreamId = lastStreamId
    })
    client.setTimeout(IDLE_MS)
    client.on('timeout', () => (session.calls === 0 ? session.retire() : client.setTimeout(IDLE_MS)))
    // Node's own words for an HTTP/1 answer to the preface are "Protocol error".
    client.on('error', (error) => this.#lose(session, error.code === 'ERR_HTTP2_ERROR' ? NO_HTTP2 : error))
    client.on('close', (): void => {
      clearTimeout(timer)
      this.#lose(session, GOING_AWAY)
    })
  }

  #admitWaiting(session: Http2Session): void {
    const { waiting = [], client } = session
    if (client.closed || client.destroyed) {
      this.#lose(session, GOING_AWAY)
      client.destroy()
      return
    }
    const surplus = waiting.splice(this.#maxCalls)
    session.waiting = undefined
    session.calls -= surplus.length
    for (const user of waiting) user(session)
    for (const user of surplus) this.take(user, false)
  }

  #lose(session: Http2Session, error: Error): void {
    const { waiting = [] } = session
    session.waiting = undefined
    this.#sessions = this.#sessions.filter((each): boolean => each !== session)
    for (const user of waiting) user(error)
  }
}
