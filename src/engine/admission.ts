import type { Timer } from '../clock.ts'
import type { Outcome, Permit, ReplicaCall, Shed, Ticket } from '../shedding/work.ts'
import type { AdmissionController } from './admission-controller.ts'
import { NO_BALANCES, Payment, type PaymentListener } from './payment.ts'
import { type Refusal, refusalFor, withoutWait } from './refusal.ts'
import type { Classified } from './request.ts'
import type { Usage } from './settlement.ts'
import type { UsageRecord } from './usage/usage-record.ts'
import type { Balances } from './waiting/quota-wait.ts'

/** Hears how an admission goes. Nothing is called after `exit` has returned. */
export interface AdmissionListener extends PaymentListener {
  /** The request holds a slot. Call `exit` when it ends. */
  admitted(): void
}

const REQUEUE_MS = 500

/**
 * One request's way in: denials → screen → payment → pacing → slot → exit.
 * It makes no promise of its own, so a decision that needs no Redis call is made before `begin` returns.
 */
export class Admission {
  readonly #controller: AdmissionController
  readonly #listener: AdmissionListener
  #request: Classified
  #isScreened = false
  /** Undefined while it has no charges. */
  #payment: Payment | undefined
  #permit: Permit | undefined
  #waiting: Timer | Ticket | undefined
  #isStream = false
  #over = false

  constructor(controller: AdmissionController, request: Classified, listener: AdmissionListener) {
    this.#controller = controller
    this.#request = request
    this.#listener = listener
  }

  get isOver(): boolean {
    return this.#over
  }

  /** In the order of the request's charges. Empty when nothing was counted, or the charge was returned. */
  get balances(): Balances {
    return this.#payment?.balances ?? NO_BALANCES
  }

  begin(): void {
    const request = this.#request
    if (request.denials.length > 0 && this.#deny()) return
    // Screened under a class that is not yet its own, it would count as that class's demand.
    const screens = !request.exempt && !this.#isScreened && request.unread?.isEndpointKnown !== false
    this.#isScreened ||= screens
    const shed = screens ? this.#controller.admitter.screen(request) : undefined
    if (shed) {
      this.#shed(shed)
    } else if (request.charges.length === 0) {
      this.#listener.charged()
    } else {
      this.#payment = new Payment(this.#controller, request, this, this.#listener)
      this.#payment.begin()
    }
  }

  /** Goes on with the request that an `unread` one has turned out to be. */
  resume(request: Classified): void {
    this.#request = request
    this.#payment = undefined
    if (!this.#over) this.begin()
  }

  takeSlot(): void {
    const delayMs = this.#payment?.delayMs ?? 0
    if (delayMs > 0) this.#waiting = this.#controller.clock.after(delayMs, () => this.#later(this.#acquire, undefined))
    else this.#acquire()
  }

  pickReplica(avoid: string | undefined, urls: readonly string[], ranked?: readonly string[]): ReplicaCall {
    const call = this.#controller.admitter.pickReplica(this.#request, urls, avoid, ranked)
    if (call.slotless) this.#permit?.park()
    return call
  }

  firstByte(): void {
    this.#permit?.firstByte()
  }

  /** The upstream's status is known. */
  answered(status: number): void {
    this.#payment?.answered(status)
  }

  /** Gives the slot back ahead of `exit`. */
  release(outcome: Outcome): void {
    const permit = this.#permit
    this.#permit = undefined
    permit?.release(outcome)
  }

  /** Queues again after `release`, and keeps trying for `mostMs` if shed. `done` hears why no slot came. */
  retakeSlot(mostMs: number, done: (refusal: Refusal | undefined) => void): void {
    const controller = this.#controller
    const request = this.#request
    const untilMs = controller.clock.nowMs() + mostMs
    const queue = (): void =>
      hear(
        request.exempt
          ? controller.exemptPermit(request)
          : controller.admitter.acquire(request, (late) => this.#later(hear, late)),
      )
    const hear = (answer: Permit | Shed | Ticket | undefined): void => {
      this.#waiting = undefined
      if (answer?.kind === 'ticket') {
        this.#waiting = answer
      } else if (answer?.kind === 'permit') {
        this.#permit = answer
        done(undefined)
      } else if (controller.clock.nowMs() + REQUEUE_MS <= untilMs) {
        this.#waiting = controller.clock.after(REQUEUE_MS, () => this.#later(queue, undefined))
      } else {
        done(controller.refusal(request, answer?.cause ?? 'cap', answer?.waitMs))
      }
    }
    queue()
  }

  /** Takes one of the upstream's `maxStreams` places, or else returns the refusal to give. */
  openStream(): Refusal | undefined {
    if (!this.#isStream && !this.#controller.hasRoomForStream(this.#request.upstream)) {
      return this.#controller.refusal(this.#request, 'cap')
    }
    this.countAsStream(true)
    return undefined
  }

  /** Counts the request among the upstream's streams, whatever their number, or stops counting it. */
  countAsStream(isStream: boolean): void {
    if (isStream === this.#isStream || this.#over) return
    this.#isStream = isStream
    this.#controller.countStream(this.#request.upstream, isStream ? 1 : -1)
  }

  /** The exit of a request that never reached the upstream: it costs nothing. */
  withdraw(): void {
    if (this.#payment) this.#payment.balances = NO_BALANCES
    if (this.#leave('unmeasured')) this.#payment?.refund()
  }

  /** Exits once `usage` has read the last of the response. */
  finish(outcome: Outcome, usage: UsageRecord | undefined, complete: boolean): void {
    this.release(outcome)
    if (usage) usage.finish(complete, () => this.exit(outcome, usage))
    else this.exit(outcome, undefined)
  }

  /** The exit of a forwarded request. With no `usage` its charges stand. Only the first exit of either kind counts. */
  exit(outcome: Outcome, usage: Usage | undefined): void {
    if (!this.#leave(outcome)) return
    if (this.#payment) this.#payment.settle(usage)
    else this.#listener.settled?.(undefined)
  }

  #leave(outcome: Outcome): boolean {
    if (this.#over) return false
    this.countAsStream(false)
    this.#over = true
    this.#waiting?.cancel()
    this.#waiting = undefined
    this.#payment?.end()
    this.release(outcome)
    return true
  }

  #deny(): boolean {
    const { denials, unread } = this.#request
    const enforced = denials.filter((denial) => !denial.shadow)
    if (enforced.length > 0) this.#refuse(refusalFor(enforced))
    else if (!unread) this.#listener.wouldRefuse(refusalFor(denials))
    return enforced.length > 0
  }

  #acquire(): void {
    const answer = this.#request.exempt
      ? this.#controller.exemptPermit(this.#request)
      : this.#controller.admitter.acquire(this.#request, (late) => this.#later(this.#enter, late))
    if (!answer) this.#refuse(this.#controller.refusal(this.#request, 'cap'))
    else if (answer.kind === 'ticket') this.#waiting = answer
    else this.#enter(answer)
  }

  #enter(answer: Permit | Shed): void {
    this.#waiting = undefined
    if (answer.kind === 'shed') {
      this.#shed(answer)
      return
    }
    this.#permit = answer
    if (answer.wouldShed) this.#listener.wouldRefuse(withoutWait(answer.wouldShed.cause, []))
    this.#listener.admitted()
  }

  #shed({ cause, waitMs }: Shed): void {
    this.#refuse(this.#controller.refusal(this.#request, cause, waitMs))
  }

  #refuse(refusal: Refusal): void {
    this.withdraw()
    this.#listener.refused(refusal)
  }

  /** A turn in the queue comes inside another request's release, which this one's fault must not disturb. */
  #later<Input>(step: (input: Input) => void, input: Input): void {
    try {
      step.call(this, input)
    } catch (error) {
      this.#listener.crashed(error)
    }
  }
}
