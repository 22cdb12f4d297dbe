import type { Timer } from '../clock.ts'
import type { BodyHolder, BodyMemory } from '../engine/body-memory.ts'
import { START_BYTES } from '../engine/fields/body.ts'
import { type ReadingPace, SMALL_BODY_BYTES } from '../engine/reading-pace.ts'
import type { Classified, Unread } from '../engine/request.ts'
import type { Upstream } from '../policy/model.ts'
import { GRPC_START_BYTES, startsAsGrpc } from './messages/grpc.ts'
import { NOT_GRPC, type Problem } from './messages/problems.ts'
import type { Responder } from './responder.ts'
import type { Snapshot } from './snapshot.ts'

/** What a Buffer costs beyond its bytes, so that a body which comes a byte at a time is counted at its weight. */
const CHUNK_OVERHEAD_BYTES = 256

export interface HeldBodyOwner {
  readonly client: Responder
  readonly snapshot: Snapshot
  /** `request` is what the body shows it to be. */
  bodyRead(request: Classified): void
  bodyStalled(): void
  bodyEvicted(): void
  reject(reason: 'malformed', answer: Problem): void
  crashed(error: unknown): void
}

/**
 * Reads a body for the rules that need it, and puts it back into the request's stream before that can end. A parser,
 * a plugin or the proxy then finds the stream as the client sent it.
 */
export class HeldBody implements BodyHolder {
  readonly #client: Responder
  readonly #memory: BodyMemory
  readonly #pace: ReadingPace
  readonly #owner: HeldBodyOwner
  readonly #unread: Unread
  readonly #maxBytes: number
  #chunks: Buffer[] = []
  #bytes = 0
  #isWhole = false
  #isHandedOver = false
  #timer: NodeJS.Timeout | undefined
  #turn: Timer | undefined

  constructor(owner: HeldBodyOwner, unread: Unread) {
    const { client, snapshot } = owner
    const { bodyReadBytes, maxBodyBytes } = client.policy.server
    this.#client = client
    this.#memory = snapshot.controller.bodyMemory
    this.#pace = snapshot.controller.readingPace
    this.#owner = owner
    this.#unread = unread
    const maxBytes = Math.min(bodyReadBytes, maxBodyBytes)
    const isTooLarge = Number(client.incoming.headers['content-length']) > maxBytes
    this.#maxBytes = isTooLarge ? Math.min(maxBytes, START_BYTES) : maxBytes
  }

  /** Whether all that it read is still in the stream. */
  get isPutBack(): boolean {
    return this.#bytes > 0 && this.#client.incoming.readableLength >= this.#bytes
  }

  read(upstream: Upstream): void {
    const { incoming, policy, connection } = this.#client
    // An HTTP/2 request is `complete` only once it has been read.
    const hasArrived = connection.stream?.readableEnded ?? incoming.complete
    if (incoming.readableDidRead) {
      this.#classify(undefined)
    } else if (mayBeGrpc(this.#client, upstream)) {
      // No rule can read gRPC, and a stream's body may wait for its answer. So its start is checked as it passes.
      incoming.prependListener('data', this.#onGrpcData)
      this.#classify(undefined)
    } else if (hasArrived && incoming.readableLength === 0) {
      this.#classify(Buffer.alloc(0))
    } else {
      this.#client.inviteBody()
      this.#timer = setTimeout(() => this.#owner.bodyStalled(), policy.server.stallTimeoutMs)
      // Otherwise listening starts a read in the next tick, which would end the stream of an empty body.
      incoming.read(0)
      incoming.on('readable', this.#onReadable)
    }
  }

  /** Its request has a slot. The start of a body that is still arriving counts until the rest has passed. */
  handOver(): void {
    this.#isHandedOver = true
    this.#stopReading()
    if (this.#isWhole) this.#memory.release(this)
    else this.#client.incoming.once('end', () => this.#memory.release(this))
  }

  stop(): void {
    this.#client.incoming.off('data', this.#onGrpcData)
    this.#stopReading()
    this.#memory.release(this)
  }

  evicted(): void {
    this.#stopReading()
    this.#owner.bodyEvicted()
  }

  readonly #onReadable = (): void => {
    const { incoming } = this.#client
    const { readableLength } = incoming
    // Only a stream that has ended gives less than is asked. A byte is left in any other, so that it cannot end unseen.
    const last: Buffer | null = readableLength === 0 ? Buffer.alloc(0) : incoming.read(readableLength + 1)
    const chunk: Buffer | null = last ?? incoming.read(readableLength - 1)
    if (!chunk) return
    this.#timer?.refresh()
    this.#chunks.push(chunk)
    this.#bytes += chunk.length
    this.#memory.add(this, chunk.length + CHUNK_OVERHEAD_BYTES)
    if (!this.#timer || (!last && this.#bytes <= this.#maxBytes)) return

    const bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks)
    this.#isWhole = last !== null
    this.#stopReading()
    if (bytes.length > 0) incoming.unshift(bytes)
    const fits = bytes.length <= this.#maxBytes
    const read = fits ? bytes : Buffer.from(bytes.subarray(0, START_BYTES))
    const weight = read.length + (incoming.headers['content-encoding'] ? SMALL_BODY_BYTES : 0)
    this.#turn = this.#pace.inTurn(weight, () => this.#classify(read, fits))
  }

  /** A service that ignores the type could otherwise be sent a whole batch for the price of one call. */
  readonly #onGrpcData = (chunk: Buffer | string): void => {
    const { incoming } = this.#client
    const start = Buffer.concat([...this.#chunks, Buffer.from(chunk.slice(0, GRPC_START_BYTES))])
    this.#chunks = [start]
    if (start.length >= GRPC_START_BYTES) incoming.off('data', this.#onGrpcData)
    if (startsAsGrpc(start)) return
    this.#owner.reject('malformed', NOT_GRPC)
    // A handler that is reading the body itself must not see it end.
    if (this.#isHandedOver) incoming.on('error', () => {}).destroy(new Error(NOT_GRPC.detail))
  }

  #classify(bytes: Buffer | undefined, isWhole?: boolean): void {
    this.#unread
      .withBody(bytes, this.#pace.timed, isWhole)
      .then((request) => this.#owner.bodyRead(request))
      .catch((error) => this.#owner.crashed(error))
  }

  #stopReading(): void {
    this.#turn?.cancel()
    this.#turn = undefined
    if (!this.#timer) return
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#chunks = []
    this.#client.incoming.off('readable', this.#onReadable)
  }
}

/** An HTTP/1.1 upstream cannot be speaking gRPC. A call has no query or content coding, in which others could hide. */
function mayBeGrpc({ grpc, incoming: { url = '', headers } }: Responder, { protocol, urls }: Upstream): boolean {
  if (!grpc || (protocol !== 'h2' && urls.length > 0)) return false
  return !/[?;]/.test(url) && (headers['content-encoding'] ?? 'identity') === 'identity'
}
