import { Readable } from 'node:stream'

/** A body up to this size is read whole before its request takes a slot, however slowly it comes. */
const GATHER_BYTES = 64 * 1024
/** A chunked body may be a conversation that waits for the upstream's answer, so it is not held for long. */
const GATHER_CHUNKED_MS = 250

export interface UploadLimits {
  readonly maxBodyBytes: number
  /** Undefined if the client may be silent for any time. */
  readonly stallTimeoutMs: number | undefined
  /** How long a body of no stated length is held for its end. */
  readonly gatherMs?: number
}

export interface UploadOwner {
  /** The body is whole, or as much of it is here as will be held. */
  bodyGathered(): void
  bodyTooLarge(): void
  bodyStalled(): void
  /** The rest are for a body that is streamed to the upstream. */
  awaitingClient(): void
  awaitingUpstream(): void
  /** The last of the body, on which the upstream will start work, is held back until `proceed`. */
  uploadEnding(uploadMs: number, proceed: () => void): void
}

/** Reads a copy of a body, and has a say before its end can reach the upstream. */
export interface BodyCheck {
  write(chunk: Buffer): void
  /** Calls `proceed` in a later turn, or never if the request is over by then. */
  end(proceed: () => void): void
}

/** Reads a request's body, counting its bytes, and keeps the client's time apart from the upstream's. */
export class Upload {
  /** Whether the client has sent all of it, and it has passed any check. */
  complete = false
  readonly #source: Readable
  readonly #limits: UploadLimits
  readonly #owner: UploadOwner
  readonly #check: BodyCheck | undefined
  /** NaN for a chunked body. */
  readonly #declaredBytes: number
  #held: Buffer[] = []
  #bytes = 0
  #gathering = true
  #arrived = false
  #timer: NodeJS.Timeout | undefined
  #streaming: { readonly body: Readable; readonly sinceMs: number } | undefined

  constructor(source: Readable, bytes: number, limits: UploadLimits, owner: UploadOwner, check?: BodyCheck) {
    this.#source = source
    this.#limits = limits
    this.#owner = owner
    this.#check = check
    this.#declaredBytes = bytes
    source.on('data', this.#onData).on('end', this.#onEnd)
    if (Number.isNaN(bytes)) this.#timer = setTimeout(() => this.#stopGathering(), limits.gatherMs ?? GATHER_CHUNKED_MS)
    else this.#expectClient()
  }

  /** The body for the upstream: whole if it is all here, and otherwise a stream. */
  open(): Buffer | Readable {
    const held = this.#held.length === 1 ? (this.#held[0] as Buffer) : Buffer.concat(this.#held)
    this.#held = []
    if (this.complete) return held
    // undici destroys the stream with the error that it also reports for the call.
    const body = new Readable({ read: (): void => this.#onWanted() }).on('error', () => {})
    this.#streaming = { body, sinceMs: performance.now() }
    if (held.length > 0) body.push(held)
    if (this.#arrived) this.#check?.end(this.#finish)
    return body
  }

  stop(): void {
    clearTimeout(this.#timer)
    if (this.complete) return
    this.complete = true
    this.#source.off('data', this.#onData).off('end', this.#onEnd)
  }

  readonly #onData = (chunk: Buffer): void => {
    this.#check?.write(chunk)
    this.#bytes += chunk.length
    const isLast = this.#bytes === this.#declaredBytes
    if (this.#bytes > this.#limits.maxBodyBytes) {
      this.#owner.bodyTooLarge()
    } else if (!this.#streaming || isLast) {
      this.#held.push(chunk)
      if (this.#bytes <= GATHER_BYTES || isLast) return
      this.#pause()
      if (this.#gathering) this.#stopGathering()
    } else if (this.#streaming.body.push(chunk)) {
      this.#timer?.refresh()
    } else {
      this.#pause()
      this.#owner.awaitingUpstream()
    }
  }

  readonly #onEnd = (): void => {
    this.#arrived = true
    clearTimeout(this.#timer)
    if (!this.#check) this.#finish()
    // Otherwise the request is waiting for a slot, and `open` starts the check.
    else if (this.#gathering || this.#streaming) this.#check.end(this.#finish)
  }

  readonly #finish = (): void => {
    this.complete = true
    const streaming = this.#streaming
    if (this.#gathering) this.#owner.bodyGathered()
    if (!streaming) return
    this.#owner.uploadEnding(performance.now() - streaming.sinceMs, () => {
      for (const chunk of this.#held) streaming.body.push(chunk)
      streaming.body.push(null)
    })
  }

  #onWanted(): void {
    if (this.complete || this.#arrived) return
    this.#owner.awaitingClient()
    this.#expectClient()
    this.#source.resume()
  }

  /** A small body that ends while its request waits for a slot is still sent whole, and needs no second slot. */
  #stopGathering(): void {
    this.#gathering = false
    this.#timer = undefined
    this.#owner.bodyGathered()
  }

  #pause(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#source.pause()
  }

  #expectClient(): void {
    clearTimeout(this.#timer)
    const { stallTimeoutMs } = this.#limits
    if (stallTimeoutMs) this.#timer = setTimeout(() => this.#owner.bodyStalled(), stallTimeoutMs)
  }
}
