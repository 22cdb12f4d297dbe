import type { IncomingHttpHeaders } from 'node:http'
import { isGrpcType } from '../fastify/messages/grpc.ts'
import type { UpstreamHead } from './messages/response-headers.ts'

/** Some services send the head of a unary answer before they start work. */
const FIRST_MESSAGE_MS = 250
/** A unary answer's trailers follow its message at once. */
const TRAILERS_MS = 50

export function isGrpcAnswer({ status, headers }: UpstreamHead): boolean {
  return status === 200 && isGrpcType(headers['content-type'])
}

/**
 * A gRPC answer whose status is still to come, in its trailers. Nothing on the wire says whether it is unary or a
 * stream, so it is taken for a stream if it goes on.
 */
export class GrpcAnswer {
  /** All of a call that fails at once is in its head. */
  readonly isWhole: boolean
  readonly #head: IncomingHttpHeaders
  readonly #onStream: () => void
  #timer: NodeJS.Timeout | undefined
  #awaitsMessage: boolean

  constructor({ headers }: UpstreamHead, onStream: () => void) {
    this.isWhole = 'grpc-status' in headers
    this.#head = headers
    this.#onStream = onStream
    this.#awaitsMessage = true
    if (!this.isWhole) this.#timer = setTimeout(this.#goesOn, FIRST_MESSAGE_MS)
  }

  sawMessage(): void {
    if (!this.#awaitsMessage) return
    this.stop()
    this.#timer = setTimeout(this.#goesOn, TRAILERS_MS)
  }

  /** All of its metadata, with the status among it. */
  metadataWith(trailers: IncomingHttpHeaders | undefined): IncomingHttpHeaders {
    return { ...this.#head, ...trailers }
  }

  stop(): void {
    this.#awaitsMessage = false
    clearTimeout(this.#timer)
  }

  readonly #goesOn = (): void => {
    this.stop()
    this.#onStream()
  }
}
