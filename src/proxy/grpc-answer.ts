import type { IncomingHttpHeaders } from 'node:http'
import type { Admission } from '../engine/admission.ts'
import type { UsageRecord } from '../engine/usage/usage-record.ts'
import { isGrpcType, statusOfGrpc } from '../fastify/messages/grpc.ts'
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
  readonly #admission: Admission
  readonly #onStream: () => void
  #timer: NodeJS.Timeout | undefined
  #awaitsMessage = true

  constructor({ headers }: UpstreamHead, admission: Admission, onStream: () => void) {
    this.isWhole = 'grpc-status' in headers
    this.#head = headers
    this.#admission = admission
    this.#onStream = onStream
    if (!this.isWhole) this.#timer = setTimeout(this.#goesOn, FIRST_MESSAGE_MS)
  }

  sawMessage(): void {
    if (!this.#awaitsMessage) return
    this.stop()
    this.#timer = setTimeout(this.#goesOn, TRAILERS_MS)
  }

  /** Returns the HTTP status that says the same as its own. Limits settle by that, and read trailers as headers. */
  end(trailers: IncomingHttpHeaders | undefined, usage: UsageRecord | undefined): number {
    const metadata = { ...this.#head, ...trailers }
    const status = statusOfGrpc(metadata)
    usage?.sawHead(status, metadata)
    this.#admission.answered(status)
    return status
  }

  stop(): void {
    this.#awaitsMessage = false
    clearTimeout(this.#timer)
  }

  readonly #goesOn = (): void => {
    this.stop()
    // A limit on failures stops waiting for it, and still charges one that comes later.
    this.#admission.answered(200)
    this.#onStream()
  }
}
