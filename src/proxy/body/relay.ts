import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Responder } from '../../fastify/responder.ts'

/** A head is kept for the first of its body, so that an upstream that dies in between still gives a clean 502. */
const HEAD_HOLD_MS = 500
/** A client that has held the upstream back for this long in all is setting the pace. */
const SLOW_READER_MS = 200
const NOTHING = Buffer.alloc(0)

export interface RelaySource {
  /** The answer is ready to be sent, with the relay's `payload`. Called once. */
  answerReady(): void
  pauseBody(): void
  resumeBody(): void
  readerIsSlow(): void
}

/** Turns a response's body into Fastify's payload: a buffer if it comes all at once, or a stream at the client's pace. */
export class Relay {
  payload: Buffer | Readable | undefined
  readonly #client: Responder
  readonly #source: RelaySource
  /** Fastify gives a buffer a Content-Type if it has none. */
  readonly #isTyped: boolean
  /** NaN when the response declares no length. */
  #bytesLeft: number
  #stream: Readable | undefined
  #last: Buffer | undefined
  #timer: NodeJS.Timeout | undefined
  #stopped = false
  #pausedAtMs: number | undefined
  #patienceMs = SLOW_READER_MS

  constructor(client: Responder, source: RelaySource, length: number, isTyped: boolean) {
    this.#client = client
    this.#source = source
    this.#bytesLeft = length
    this.#isTyped = isTyped
    if (client.incoming.httpVersion === '1.0' && Number.isNaN(length)) client.connection.bodyEndsAtClose = true
    // Most bodies come in the same read as their head, and then need no timer.
    process.nextTick(Relay.#limitHold, this)
  }

  flushHead(): void {
    const { outgoing, connection } = this.#client
    // Over HTTP/1, `flushHeaders` would re-encode header bytes above 127.
    outgoing.once('pipe', () => (connection.stream ? outgoing.flushHeaders() : outgoing.write(NOTHING)))
    this.#open()
  }

  write(chunk: Buffer): void {
    this.#bytesLeft -= chunk.length
    // The end comes in this same turn, and most responses then leave in a single write.
    if (this.#bytesLeft === 0) this.#last = chunk
    else if (!this.#open().push(chunk)) this.#awaitReader()
  }

  /** Trailers reach an HTTP/1.1 client only after a body in chunks. */
  end(trailers: IncomingHttpHeaders | undefined): void {
    if (trailers) this.#client.outgoing.addTrailers(trailers)
    if (this.#stream || (this.#last && !this.#isTyped)) {
      const stream = this.#open()
      if (this.#last) stream.push(this.#last)
      stream.push(null)
    } else {
      this.payload = this.#last
      this.#source.answerReady()
    }
    this.#client.finish()
  }

  stop(): void {
    this.#stopped = true
    this.#stopWaiting()
  }

  static #limitHold(relay: Relay): void {
    if (!relay.#stream && !relay.#stopped) relay.#timer = setTimeout(() => relay.flushHead(), HEAD_HOLD_MS)
  }

  #open(): Readable {
    if (this.#stream) return this.#stream
    clearTimeout(this.#timer)
    this.payload = this.#stream = new Readable({ read: (): void => this.#onWanted() })
    this.#source.answerReady()
    return this.#stream
  }

  #stopWaiting(): void {
    clearTimeout(this.#timer)
    this.#pausedAtMs = undefined
  }

  #awaitReader(): void {
    this.#source.pauseBody()
    if (this.#pausedAtMs !== undefined) return
    this.#pausedAtMs = performance.now()
    this.#timer = setTimeout(() => this.#loseSlot(), Math.max(0, this.#patienceMs))
  }

  #loseSlot(): void {
    const { connection, policy } = this.#client
    this.#timer = setTimeout(() => connection.cut(), policy.server.stallTimeoutMs)
    this.#source.readerIsSlow()
  }

  #onWanted(): void {
    if (this.#pausedAtMs === undefined) return
    this.#patienceMs -= performance.now() - this.#pausedAtMs
    this.#stopWaiting()
    if (this.#patienceMs <= 0) this.#source.readerIsSlow()
    // A read can come inside another response's write, and undici's parser must not be re-entered.
    process.nextTick(() => this.#source.resumeBody())
  }
}
