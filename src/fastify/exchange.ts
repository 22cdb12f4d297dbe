import type { IncomingMessage, ServerResponse } from 'node:http'
import { Admission, type AdmissionListener } from '../engine/admission.ts'
import type { Refusal } from '../engine/refusal.ts'
import type { Classified, Malformed } from '../engine/request.ts'
import type { BadRequest, Ending } from '../telemetry/observer.ts'
import { AccessRecord } from './access-record.ts'
import type { ClientConnection, OpenRequest } from './client-connection.ts'
import { HeldBody, type HeldBodyOwner } from './held-body.ts'
import { isEventStreamType } from './messages/event-streams.ts'
import { INTERNAL_ERROR, type Problem, problem, SLOW_BODY } from './messages/problems.ts'
import { takeTarget } from './messages/target.ts'
import { refusalHeaders, sendRefusal } from './refusing.ts'
import { Responder } from './responder.ts'
import type { Snapshot } from './snapshot.ts'

/** Serves a request that has been charged: a call to an upstream, or a route of the application. It owns the exit. */
export interface Service {
  clientLeft(): void
  /** Fastify has sent a whole response, which may be a plugin's. */
  responseSent(): void
  /** Ends it for a reason of Spillway's own. */
  cancel(): void
}

/** Who answers a route. `own-options` is a route of the application that may be meant for CORS preflights. */
export type RouteKind = 'forwarded' | 'own' | 'own-options'

/** One request's context. Its phases are `charge`, `takeSlot`, its `service`, and `close`. */
export class Exchange implements OpenRequest, AdmissionListener, HeldBodyOwner {
  readonly snapshot: Snapshot
  readonly client: Responder
  /** Its path and query, as the client wrote them. */
  readonly target: string
  phase: 'arrived' | 'classified' | 'closed' = 'arrived'
  /** Both are set by classification, and again if it turns out to be another request. */
  request!: Classified
  admission!: Admission
  service: Service | undefined
  /** Set if a rule needs its body. */
  heldBody: HeldBody | undefined
  /** It is a preflight that was charged on entry as an ordinary request. */
  paidAsOrdinary = false
  readonly #arrivedAtMs = performance.now()
  readonly #access: AccessRecord | undefined
  /** What follows the phase that is under way. */
  #proceed!: () => void
  #route: RouteKind = 'forwarded'
  #reported = false

  constructor(snapshot: Snapshot, incoming: IncomingMessage, outgoing: ServerResponse, connection: ClientConnection) {
    this.snapshot = snapshot
    this.client = new Responder(incoming, outgoing, connection, snapshot.policy)
    this.target = takeTarget(incoming)
    if (snapshot.policy.server.accessLog) this.#access = new AccessRecord(this)
    connection.open.push(this)
  }

  /** Where there are plugins, an answer may come from any of them. */
  watchResponse(): void {
    const { outgoing } = this.client
    const ended = (): void => (outgoing.writableEnded ? this.#guard(this.#responseSent) : this.clientLeft())
    outgoing.once('finish', ended).once('close', ended)
  }

  /** Classifies it and pays its quota, or refuses it. `decorated` is Fastify's request, for a `request` caller source. */
  charge(route: RouteKind, decorated: object | undefined, proceed: () => void, target = this.target): void {
    const { connection, incoming, hasBody } = this.client
    this.#proceed = proceed
    this.#route = route
    try {
      const { method = '', headers } = incoming
      const facts = { method, target, headers, peer: connection.peer, hasBody, decorated }
      const request = this.snapshot.classifier.classify(facts, connection.peerAddress)
      if (!(request instanceof Promise)) this.#enter(request)
      else request.then((late) => this.#enter(late)).catch((error) => this.crashed(error))
    } catch (error) {
      this.crashed(error)
    }
  }

  /** Charges it as the request that it has turned out to be. Any earlier admission must be over. */
  chargeAs(request: Classified, proceed: () => void): void {
    this.request = request
    this.admission = new Admission(this.snapshot.controller, request, this)
    this.phase = 'classified'
    this.#proceed = proceed
    this.admission.begin()
  }

  charged(): void {
    const { unread, upstream } = this.request
    if (unread) {
      this.heldBody = new HeldBody(this, unread)
      this.heldBody.read(upstream)
    } else {
      this.client.inContext(this.#proceed)
    }
  }

  bodyRead(request: Classified): void {
    if (this.phase === 'closed') return
    this.request = this.#asRouted(request)
    this.admission.resume(this.request)
  }

  bodyEvicted(): void {
    this.#guard((): void => {
      this.cancel()
      this.refused(this.snapshot.controller.refusal(this.request, 'cap'))
    })
  }

  /** A request known to be a stream takes its place among them now, so that one too many is never served. */
  takeSlot(isStream: boolean, proceed: () => void): void {
    const asksForEvents = !this.request.endpoint.holdSlot && isEventStreamType(this.client.incoming.headers.accept)
    const refusal = isStream || asksForEvents ? this.admission.openStream() : undefined
    this.#proceed = proceed
    if (refusal) {
      this.admission.withdraw()
      this.refused(refusal)
    } else {
      this.admission.takeSlot()
    }
  }

  admitted(): void {
    this.heldBody?.handOver()
    this.client.inContext(this.#proceed)
  }

  refused(refusal: Refusal): void {
    const answer = this.snapshot.refusals.for(refusal, this.request.priority)
    const headers = refusalHeaders(this, refusal, answer)
    this.#reported = true
    this.#access?.refused(refusal, answer.status)
    this.service?.cancel()
    this.phase = 'closed'
    this.snapshot.observer.refused(this.request, refusal, this.client.id)
    sendRefusal(this, answer, headers, refusal.retryAfterSeconds)
  }

  wouldRefuse(refusal: Refusal): void {
    this.snapshot.observer.wouldRefuse(this.request, refusal, this.client.id)
  }

  settled(finalCosts: readonly number[] | undefined): void {
    this.#access?.settled(finalCosts)
  }

  /** Turns away a request that is at fault itself. */
  reject(reason: BadRequest, answer: Problem): void {
    this.#access?.ended(reason, answer.status)
    this.cancel()
    this.client.sendProblem(answer, this.client.newHeaders(), answer.status === 503 ? 1 : undefined)
    this.close()
    this.snapshot.observer.badRequest(reason)
  }

  bodyStalled(): void {
    this.client.connection.closing = true
    this.reject('slow_client', SLOW_BODY)
  }

  /** Metrics count only the first call. */
  report(ending: Ending, status: number, answeredAtMs = performance.now()): void {
    this.#access?.ended(ending, status)
    if (this.#reported) return
    this.#reported = true
    this.snapshot.observer.ended(this.request, ending, status, answeredAtMs - this.#arrivedAtMs, this.client.id)
  }

  clientLeft(): void {
    this.#guard(this.#abandon)
  }

  crashed(error: unknown): void {
    const { client } = this
    this.snapshot.log.error({ err: error, requestId: client.id }, 'a request failed unexpectedly')
    this.#access?.ended('internal_error', INTERNAL_ERROR.status)
    try {
      this.cancel()
      if (!client.outgoing.writableEnded) client.sendProblem(INTERNAL_ERROR)
    } catch {
      client.connection.cut()
    }
    this.close()
  }

  cancel(): void {
    this.heldBody?.stop()
    if (this.service) this.service.cancel()
    else if (this.phase === 'classified') this.admission.withdraw()
  }

  /** Spillway has no more to do for it. It stays open on its connection until Fastify has written the answer. */
  close(): void {
    const { connection, outgoing } = this.client
    this.phase = 'closed'
    this.#access?.closed()
    this.heldBody?.stop()
    // Node drops the rest of an unwanted body only if none of it has been read.
    if (this.heldBody) this.client.incoming.resume()
    if (outgoing.writableEnded) connection.forget(this)
    else outgoing.once('finish', () => connection.forget(this))
  }

  #enter(request: Classified | Malformed): void {
    if (this.phase === 'closed') return
    if (request.kind === 'malformed') this.reject('malformed', problem(400, request.detail))
    else if (this.client.connection.stream) this.#enterInLane(this.#asRouted(request))
    else this.chargeAs(this.#asRouted(request), this.#proceed)
  }

  #enterInLane(request: Classified): void {
    const { connection, incoming } = this.client
    const lanes = connection.accepted?.lanes
    const charge = (): void => this.#guard(() => this.phase === 'closed' || this.chargeAs(request, this.#proceed))
    if (lanes) lanes.enter(connection, incoming.headers['user-agent'], request, charge)
    else charge()
  }

  #asRouted(request: Classified): Classified {
    const { preflight } = request
    const { policy, ordinaryPreflights } = this.snapshot
    // A handler that takes other methods too would run for a made-up preflight, so there it pays as any request does.
    if (this.#route !== 'forwarded')
      return { ...((this.#route === 'own' && preflight) || request), upstream: policy.self }
    this.paidAsOrdinary = preflight !== undefined && ordinaryPreflights.has(preflight)
    return preflight && this.paidAsOrdinary ? { ...preflight, preflight } : request
  }

  #abandon(): void {
    if (this.phase !== 'classified') {
      this.phase = 'closed'
      this.#access?.ended('abandoned', 0)
      this.#access?.closed()
    } else if (this.service) {
      this.service.clientLeft()
    } else {
      this.admission.withdraw()
      this.report('abandoned', 0)
      this.close()
    }
  }

  #responseSent(): void {
    if (this.phase === 'classified' && this.service) {
      this.service.responseSent()
    } else if (this.phase !== 'closed') {
      this.cancel()
      if (this.phase === 'classified') this.report('answered', this.client.outgoing.statusCode)
      this.close()
    }
  }

  #guard(step: () => void): void {
    try {
      step.call(this)
    } catch (error) {
      this.crashed(error)
    }
  }
}
