import type { BadRequest, Ending, Observer } from '../admin/observer.ts'
import { Admission, type AdmissionListener } from '../admission/admission.ts'
import type { AdmissionController } from '../admission/admission-controller.ts'
import type { Classifier } from '../admission/classify.ts'
import type { Refusal } from '../admission/refusal.ts'
import type { Classified, Malformed } from '../admission/request.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import type { OpenRequest } from './client-connection.ts'
import { type Admitted, Forwarding, isEventStreamType } from './forwarding.ts'
import * as problems from './problems.ts'
import type { Forward } from './proxy.ts'
import { addRateLimitFields, addRateLimitPolicy } from './rate-limit-fields.ts'
import type { RefusalPacer } from './refusal-pacer.ts'
import type { Responder } from './responder.ts'
import { Upload, type UploadOwner } from './upload.ts'
import type { Upstreams } from './upstreams.ts'

/** Pipelining would otherwise let one connection open any number of requests. */
const MAX_OPEN_PER_CONNECTION = 128

/** All that a request needs, as of one policy. A request keeps the snapshot that it arrived under. */
export interface Snapshot {
  readonly policy: Policy
  readonly classifier: Classifier
  readonly upstreams: Upstreams
  readonly refusals: problems.RefusalProblems
  readonly pacer: RefusalPacer
  readonly controller: AdmissionController
  readonly forward: Forward
  readonly observer: Observer
  readonly log: Log
}

/** One request, from its arrival until it is refused or admitted. `Forwarding` takes it from there. */
export class Exchange implements OpenRequest, AdmissionListener, UploadOwner, Admitted {
  readonly client: Responder
  readonly target: string
  upload: Upload | undefined
  readonly #snapshot: Snapshot
  readonly #arrivedAtMs = performance.now()
  /** Both are set by classification, before anything that reads them can run. */
  #request!: Classified
  #admission!: Admission
  #forwarding: Forwarding | undefined
  #state: 'classifying' | 'classified' | 'closed' = 'classifying'
  #reported = false

  constructor(snapshot: Snapshot, client: Responder) {
    this.#snapshot = snapshot
    this.client = client
    this.target = client.incoming.takeTarget()
  }

  get arriving(): boolean {
    return !this.client.incoming.complete && !this.client.outgoing.headersSent
  }

  begin(): void {
    const { connection, incoming } = this.client
    connection.open.push(this)
    try {
      if (this.#answerAtOnce()) return
      const { method = '', headers } = incoming
      const facts = { method, target: this.target, headers, peer: connection.peer }
      const request = this.#snapshot.classifier.classify(facts, connection.peerAddress)
      if (request instanceof Promise) request.then((late) => this.#enter(late)).catch((error) => this.crashed(error))
      else this.#enter(request)
    } catch (error) {
      this.crashed(error)
    }
  }

  charged(): void {
    if (this.client.hasBody) this.upload = new Upload(this.client, this)
    else this.#takeSlot(this.client.incoming.upgrade || this.#asksForEvents())
  }

  bodyGathered(): void {
    try {
      this.#takeSlot(!this.upload?.complete || this.#asksForEvents())
    } catch (error) {
      this.crashed(error)
    }
  }

  bodyTooLarge(): void {
    this.#reject('body_too_large', problems.bodyTooLarge(this.#snapshot.policy.server.maxBodyBytes))
  }

  bodyStalled(): void {
    this.client.connection.closing = true
    this.#reject('slow_client', problems.SLOW_BODY)
  }

  admitted(): void {
    const { incoming, outgoing } = this.client
    const replicas = this.#snapshot.upstreams.replicasOf(this.#request.upstream.name)
    this.#forwarding = new Forwarding(this, this.#request, this.#admission, replicas)
    incoming.forwarding = this.#forwarding
    this.#snapshot.forward(incoming, outgoing)
  }

  refused(refusal: Refusal): void {
    const { client } = this
    const request = this.#request
    const { retryAfterSeconds } = refusal
    const headers = client.newHeaders()
    if (retryAfterSeconds !== undefined) headers.push('Retry-After', `${retryAfterSeconds}`)
    const counted = addRateLimitFields(headers, request.charges, this.#admission.balances, retryAfterSeconds)
    if (!counted && refusal.reason !== 'denied') addRateLimitPolicy(headers, request.charges)
    client.sendProblem(this.#snapshot.refusals.for(refusal, request.priority), headers)
    this.close()
    this.#snapshot.observer.refused(request, refusal, client.id)
    if (!client.hasBody && client.connection.open.length === 0) this.#snapshot.pacer.refusedOn(client.connection.socket)
  }

  wouldRefuse(refusal: Refusal): void {
    this.#snapshot.observer.wouldRefuse(this.#request, refusal, this.client.id)
  }

  report(ending: Ending, status: number, answeredAtMs: number): void {
    if (this.#reported) return
    this.#reported = true
    this.#snapshot.observer.ended(this.#request, ending, status, answeredAtMs - this.#arrivedAtMs, this.client.id)
  }

  clientLeft(): void {
    try {
      if (this.#forwarding) {
        this.#forwarding.clientLeft()
      } else if (this.#state === 'classified') {
        this.#admission.withdraw()
        this.report('abandoned', 0, performance.now())
      }
      this.close()
    } catch (error) {
      this.crashed(error)
    }
  }

  crashed(error: unknown): void {
    const { client } = this
    this.#snapshot.log.error({ err: error, requestId: client.id }, 'a request failed unexpectedly')
    try {
      this.#cancel()
      if (!client.outgoing.writableEnded) client.sendProblem(problems.INTERNAL_ERROR)
    } catch {
      client.connection.socket.destroy()
    }
    this.close()
  }

  close(): void {
    this.#state = 'closed'
    this.upload?.stop()
    this.client.connection.forget(this)
  }

  /** Deals with what needs no policy decision. Returns whether it answered. */
  #answerAtOnce(): boolean {
    const { connection, incoming, hasBody } = this.client
    const coding = hasBody ? incoming.headers['transfer-encoding'] : undefined
    if (connection.surplus) {
      this.#reject('too_many_connections', problems.TOO_MANY_CONNECTIONS)
    } else if (connection.open.length > MAX_OPEN_PER_CONNECTION) {
      this.#reject('too_many_connections', problems.TOO_MANY_PIPELINED)
    } else if (coding !== undefined && coding.toLowerCase() !== 'chunked') {
      this.#reject('malformed', problems.UNKNOWN_CODING)
    } else if (hasBody && Number(incoming.headers['content-length']) > this.#snapshot.policy.server.maxBodyBytes) {
      this.bodyTooLarge()
    } else if (this.target === '*' && incoming.method === 'OPTIONS') {
      this.client.sendNoContent()
      this.close()
    }
    return this.#state === 'closed'
  }

  #enter(request: Classified | Malformed): void {
    if (this.#state === 'closed') return
    if (request.kind === 'malformed') {
      this.#reject('malformed', problems.problem(400, request.detail))
      return
    }
    this.#request = request
    this.#admission = new Admission(this.#snapshot.controller, request, this)
    this.#state = 'classified'
    this.#admission.begin()
  }

  #asksForEvents(): boolean {
    return !this.#request.endpoint.holdSlot && isEventStreamType(this.client.incoming.headers.accept)
  }

  /** A request known to be a stream takes its place among them now, so that one too many never reaches the upstream. */
  #takeSlot(isStream: boolean): void {
    const refusal = isStream ? this.#admission.openStream() : undefined
    if (refusal) {
      this.#admission.withdraw()
      this.refused(refusal)
    } else {
      this.#admission.takeSlot()
    }
  }

  #reject(reason: BadRequest, problem: problems.Problem): void {
    const headers = this.client.newHeaders()
    if (problem.status === 503) headers.push('Retry-After', '1')
    this.#cancel()
    this.client.sendProblem(problem, headers)
    this.close()
    this.#snapshot.observer.badRequest(reason)
  }

  #cancel(): void {
    if (this.#forwarding) this.#forwarding.cancel()
    else if (this.#state === 'classified') this.#admission.withdraw()
  }
}
