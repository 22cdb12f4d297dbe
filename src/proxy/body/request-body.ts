import type { IncomingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'
import { type Prompt, passingPrompt } from '../../engine/usage/prompt.ts'
import type { Exchange } from '../../fastify/exchange.ts'
import { bodyTooLarge, UNREADABLE_BODY } from '../../fastify/messages/problems.ts'
import type { UpstreamCall } from '../upstream/upstream-call.ts'
import { FormMethods, isForm } from './form-methods.ts'
import { type BodyCheck, Upload, type UploadLimits, type UploadOwner } from './upload.ts'

/** The end of a unary gRPC request may come a packet after its message. A stream's start waits no longer than this. */
const GATHER_HTTP2_MS = 2

/** What a body needs of the forwarding that it belongs to. */
export interface BodyOwner {
  readonly isAnswered: boolean
  takeSlot(isStream: boolean): void
  uploadEnded(): void
  recharged(): void
}

/** Keeps a forwarded request's slot and deadline apart from the time that its client takes to send the body. */
export class RequestBody implements UploadOwner {
  /** Whether it is passing to the upstream at the client's pace. */
  isStreaming = false
  readonly prompt: Prompt | undefined
  readonly #exchange: Exchange
  readonly #owner: BodyOwner
  /** A plugin's `preParsing` hook has put another stream in the request's place, as one that decompresses does. */
  readonly #isReplaced: boolean
  readonly #upload: Upload
  #call: UpstreamCall | undefined

  constructor(exchange: Exchange, source: Readable, owner: BodyOwner) {
    const { client } = exchange
    if (source.readableDidRead && !exchange.heldBody?.isPutBack)
      throw new Error('A plugin has read the body, and has not set request.body in its place')
    this.#exchange = exchange
    this.#owner = owner
    this.#isReplaced = source !== client.incoming
    const headers = { ...client.incoming.headers }
    this.describeIn(headers)
    if (this.#isReplaced)
      source.on('error', () => exchange.phase === 'closed' || exchange.reject('malformed', UNREADABLE_BODY))
    client.inviteBody()
    this.prompt = passingPrompt(exchange.request, source, headers['content-encoding'])
    const bytes = Number(headers['content-length'])
    this.#upload = new Upload(source, bytes, limitsOf(exchange, bytes), this, this.#formCheck(headers))
  }

  get isArriving(): boolean {
    return !this.#upload.complete
  }

  /** The proxy zeroes the length of a body that Fastify does not read, such as a GET's. */
  describeIn(headers: IncomingHttpHeaders): void {
    headers['content-length'] = this.#isReplaced ? undefined : this.#exchange.client.incoming.headers['content-length']
    if (this.#isReplaced) headers['content-encoding'] = undefined
  }

  /** The body for the upstream. A streamed one gives up the slot, and takes one again when it ends. */
  open(call: UpstreamCall): Buffer | Readable {
    this.#call = call
    this.isStreaming = this.isArriving
    if (this.isStreaming) this.#exchange.admission.release('unmeasured')
    return this.#upload.open()
  }

  stop(): void {
    this.#upload.stop()
  }

  bodyGathered(): void {
    try {
      this.#owner.takeSlot(this.isArriving)
    } catch (error) {
      this.#exchange.crashed(error)
    }
  }

  bodyTooLarge(): void {
    this.#exchange.reject('body_too_large', bodyTooLarge(this.#exchange.client.policy.server.maxBodyBytes))
  }

  bodyStalled(): void {
    this.#exchange.bodyStalled()
  }

  awaitingClient(): void {
    this.#call?.suspendDeadline()
  }

  awaitingUpstream(): void {
    this.#call?.restartDeadline()
  }

  uploadEnding(uploadMs: number, proceed: () => void): void {
    const { admission, request } = this.#exchange
    if (this.#owner.isAnswered) {
      proceed()
      return
    }
    this.#call?.suspendDeadline()
    // Shedding it now wastes the upload, so it may wait as long as sending it again would take.
    admission.retakeSlot(Math.min(uploadMs, request.timeoutMs), (refusal) => {
      if (this.#owner.isAnswered) {
        admission.release('unmeasured')
      } else if (refusal) {
        admission.withdraw()
        this.#exchange.refused(refusal)
        return
      }
      this.isStreaming = false
      this.#owner.uploadEnded()
      this.#call?.restartDeadline()
      proceed()
    })
  }

  /** A `_method` field may make a POST another request, which only the whole body shows. */
  #formCheck(headers: IncomingHttpHeaders): BodyCheck | undefined {
    const exchange = this.#exchange
    const { withFormMethods } = exchange.request
    if (!withFormMethods || !isForm(headers)) return undefined
    const form = new FormMethods(headers)
    const judge = async (proceed: () => void): Promise<void> => {
      const overridden = withFormMethods(await form.end())
      if (exchange.phase === 'closed') return
      // An upstream that has answered did not wait for the field.
      if (!overridden || this.#owner.isAnswered) return proceed()
      exchange.admission.withdraw()
      exchange.chargeAs(overridden, (): void => {
        this.#owner.recharged()
        exchange.admission.countAsStream(this.isStreaming)
        proceed()
      })
    }
    return {
      write: (chunk): void => form.write(chunk),
      end: (proceed): void => void judge(proceed).catch((error) => exchange.crashed(error)),
    }
  }
}

/** To an `h2` upstream a body of no stated length is a stream, and a gRPC stream may rest as a WebSocket may. */
function limitsOf({ client, request }: Exchange, bytes: number): UploadLimits {
  const { server } = client.policy
  if (request.upstream.protocol !== 'h2' || !Number.isNaN(bytes)) return server
  const stallTimeoutMs = client.grpc ? undefined : server.stallTimeoutMs
  return { maxBodyBytes: server.maxBodyBytes, stallTimeoutMs, gatherMs: GATHER_HTTP2_MS }
}
