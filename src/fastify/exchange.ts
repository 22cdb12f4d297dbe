import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { Admission, type AdmissionListener } from '../engine/admission.ts'
import type { AdmissionController } from '../engine/admission-controller.ts'
import type { Classifier } from '../engine/classify/classify.ts'
import type { OrdinaryPreflights } from '../engine/ordinary-preflights.ts'
import type { Refusal } from '../engine/refusal.ts'
import type { Classified, Malformed, Unread } from '../engine/request.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import type { BadRequest, Ending, Observer } from '../telemetry/observer.ts'
import { AccessRecord } from './access-record.ts'
import { Batcher } from './batcher.ts'
import type { ClientConnection, OpenRequest } from './client-connection.ts'
import { HeldBody } from './held-body.ts'
import { INTERNAL_ERROR, type Problem, problem, type RefusalProblems, SLOW_BODY } from './messages/problems.ts'
import { addNothingRemaining, addRateLimitFields, addRateLimitPolicy } from './messages/rate-limit-fields.ts'
import { takeTarget } from './messages/target.ts'
import { Responder } from './responder.ts'

/** All that a request needs, as of one policy. A request keeps the snapshot that it arrived under. */
export interface Snapshot {
  readonly policy: Policy
  readonly classifier: Classifier
  readonly ordinaryPreflights: OrdinaryPreflights
  readonly refusals: RefusalProblems
  readonly controller: AdmissionController
  readonly observer: Observer
  readonly log: Log
}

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
export class Exchange implements OpenRequest, AdmissionListener {
  static readonly #refusals = new Batcher(
    (exchange: Exchange, answer: Problem, headers: OutgoingHttpHeaders, waitSeconds: number | undefined) =>
      exchange.#sendRefusal(answer, headers, waitSeconds),
    process.nextTick,
  )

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

  /** A request known to be a stream takes its place among them now, so that one too many is never served. */
  takeSlot(isStream: boolean, proceed: () => void): void {
    const refusal = isStream ? this.admission.openStream() : undefined
    this.#proceed = proceed
    if (refusal) {
      this.admission.withdraw()
      this.refused(refusal)
    } else {
      this.admission.takeSlot()
    }
  }

  charged(): void {
    if (this.request.unread) this.#readBody(this.request.unread)
    else this.client.inContext(this.#proceed)
  }

  admitted(): void {
    this.heldBody?.handOver()
    this.client.inContext(this.#proceed)
  }

  refused(refusal: Refusal): void {
    const { client, request } = this
    const { retryAfterSeconds } = refusal
    const headers = client.newHeaders()
    const answer = this.snapshot.refusals.for(refusal, request.priority)
    const counted = addRateLimitFields(headers, request.charges, this.admission.balances, retryAfterSeconds)
    if (!counted && refusal.reason !== 'denied') addRateLimitPolicy(headers, request.charges)
    if (!counted && answer.status === 429) addNothingRemaining(headers, retryAfterSeconds ?? 0)
    this.#reported = true
    this.#access?.refused(refusal, answer.status)
    this.service?.cancel()
    this.phase = 'closed'
    this.snapshot.observer.refused(request, refusal, client.id)
    if (client.reply) this.#sendRefusal(answer, headers, retryAfterSeconds)
    else Exchange.#refusals.add(this, answer, headers, retryAfterSeconds)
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

  #sendRefusal(answer: Problem, headers: OutgoingHttpHeaders, waitSeconds: number | undefined): void {
    const { connection, hasBody } = this.client
    try {
      this.client.sendProblem(answer, headers, waitSeconds)
      this.close()
      if (!hasBody && connection.open.length === 0) connection.accepted?.pacer.refusedOn(connection.socket)
    } catch (error) {
      this.crashed(error)
    }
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

  #readBody({ withBody }: Unread): void {
    const { controller } = this.snapshot
    const resume = (request: Classified): void => {
      if (this.phase === 'closed') return
      this.request = this.#asRouted(request)
      this.admission.resume(this.request)
    }
    this.heldBody = new HeldBody(this.client, controller, {
      bodyRead: (bytes, isWhole): void =>
        void withBody(bytes, controller.readingPace.timed, isWhole)
          .then(resume)
          .catch((error) => this.crashed(error)),
      bodyStalled: (): void => this.bodyStalled(),
      bodyEvicted: (): void =>
        this.#guard((): void => {
          this.cancel()
          this.refused(controller.refusal(this.request, 'cap'))
        }),
    })
    this.heldBody.read(this.request.upstream)
  }

  #asRouted(request: Classified): Classified {
    return this.#route === 'forwarded' ? this.#asForwarded(request) : this.#asOwn(request, this.#route)
  }

  #asForwarded(request: Classified): Classified {
    const { preflight } = request
    this.paidAsOrdinary = preflight !== undefined && this.snapshot.ordinaryPreflights.has(preflight)
    return preflight && this.paidAsOrdinary ? { ...preflight, preflight } : request
  }

  /** A handler that takes other methods too would run for a made-up preflight, so there it pays as any request does. */
  #asOwn(request: Classified, route: RouteKind): Classified {
    return { ...((route === 'own' && request.preflight) || request), upstream: this.snapshot.policy.self }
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
