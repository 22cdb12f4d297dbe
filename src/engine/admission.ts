import type { Timer } from '../clock.ts'
import type { Balance, Charge, Granted, Verdict } from '../quota/store.ts'
import type { Outcome, Permit, ReplicaCall, Shed, Ticket } from '../shedding/work.ts'
import type { AdmissionController } from './admission-controller.ts'
import type { Refusal, RefusalReason } from './refusal.ts'
import type { Classified } from './request.ts'
import { finalCost, type Usage } from './settlement.ts'
import type { UsageRecord } from './usage/usage-record.ts'
import { type Balances, patienceMs, QuotaWait } from './waiting/quota-wait.ts'

/** Hears how an admission goes. Nothing is called after `exit` has returned. */
export interface AdmissionListener {
  /** The quota is paid. Call `takeSlot` once the request is ready to be sent. If it is `unread`, call `resume` first. */
  charged(): void
  /** The request holds a slot. Call `exit` when it ends. */
  admitted(): void
  /** The admission is over, and cost nothing. */
  refused(refusal: Refusal): void
  wouldRefuse(refusal: Refusal): void
  /** It has exited, and paid these for its charges. Undefined means that they stand. */
  settled?(finalCosts: readonly number[] | undefined): void
  /** Something threw in a later turn of the event loop, where no caller could catch it. */
  crashed(error: unknown): void
}

const REQUEUE_MS = 500
const NO_BALANCES: Balances = []

/**
 * One request's way in: denials → screen → charge (which may wait for room) → pacing → slot → exit.
 * It makes no promise of its own, so a decision that needs no Redis call is made before `begin` returns.
 */
export class Admission {
  /** In the order of the request's charges. Empty when nothing was counted, or the charge was returned. */
  balances = NO_BALANCES
  readonly #controller: AdmissionController
  readonly #listener: AdmissionListener
  #request: Classified
  #isScreened = false
  #grant: Granted | undefined
  #permit: Permit | undefined
  #waiting: Timer | Ticket | undefined
  #wait: QuotaWait | undefined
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
    } else if (request.unread) {
      this.#previewUnread()
    } else {
      this.#charge()
    }
  }

  /** Goes on with the request that an `unread` one has turned out to be. */
  resume(request: Classified): void {
    this.#request = request
    if (!this.#over) this.begin()
  }

  takeSlot(): void {
    const delayMs = this.#grant?.delayMs ?? 0
    if (delayMs > 0) this.#waiting = this.#controller.clock.after(delayMs, () => this.#later(this.#acquire, undefined))
    else this.#acquire()
  }

  pickReplica(avoid: string | undefined, urls: readonly string[], ranked?: readonly string[]): ReplicaCall {
    return this.#controller.admitter.pickReplica(this.#request, urls, avoid, ranked)
  }

  firstByte(): void {
    this.#permit?.firstByte()
  }

  /** The upstream's status is known. */
  answered(status: number): void {
    this.#grant?.answered(status)
    this.#controller.quotaQueues.wake(this.#request.charges)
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
    this.balances = NO_BALANCES
    if (this.#leave('unmeasured')) this.#grant?.refund()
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
    let finalCosts: number[] | undefined
    try {
      finalCosts = usage && this.#request.charges.map((charge) => finalCost(charge, usage))
    } finally {
      // A lease that is never settled is renewed for as long as the process lives.
      this.#grant?.settle(finalCosts)
      this.#listener.settled?.(finalCosts)
    }
  }

  #leave(outcome: Outcome): boolean {
    if (this.#over) return false
    this.countAsStream(false)
    this.#over = true
    this.#stopWaiting()
    if (this.#grant) this.#controller.quotaQueues.wake(this.#request.charges)
    this.release(outcome)
    return true
  }

  #stopWaiting(granted?: Balances): void {
    this.#waiting?.cancel()
    this.#waiting = undefined
    this.#wait?.end(granted)
    this.#wait = undefined
  }

  #charge(): void {
    const { charges } = this.#request
    const { store, quotaQueues } = this.#controller
    const isNew = !this.#wait
    const queued = this.#wait ? this.#wait.ahead() : quotaQueues.ahead(charges)
    if (queued) {
      this.#waitOrRefuse(queued)
      // Its other limits may have an answer that it need not wait for.
      if (isNew && !this.#over) this.#preview(withoutQueue(charges, queued))
      return
    }
    const verdict = store.charge(charges)
    if (verdict instanceof Promise) verdict.then((late) => this.#later(this.#judge, late))
    else this.#judge(verdict)
  }

  /** While its body arrives it holds nothing, and has no place in a queue. */
  #previewUnread(): void {
    const { charges } = this.#request
    const queued = this.#controller.quotaQueues.ahead(charges)
    if (queued && patienceMs(this.#request, queued) === 0) this.#refuseQuota(queued)
    else this.#preview(withoutQueue(charges, queued), (): void => this.#listener.charged())
  }

  /** Refuses the request if these of its charges would, and takes nothing. Otherwise it calls `passed`. */
  #preview(some: readonly Charge[], passed?: () => void): void {
    const request = this.#request
    const hear = (verdict: Verdict | undefined): void => {
      if (verdict?.kind === 'granted') this.#giveBack(verdict)
      if (this.#over || this.#grant) return
      const found = verdict?.kind === 'exceeded' && request.charges.map((each) => verdict.balances[some.indexOf(each)])
      if (found && patienceMs(request, found) === 0) this.#refuseQuota(found)
      else if (verdict?.kind === 'unavailable') this.#judge(verdict)
      else passed?.()
    }
    const verdict = some.length > 0 ? this.#controller.store.charge(some) : undefined
    if (verdict instanceof Promise) verdict.then((late) => this.#later(hear, late))
    else hear(verdict)
  }

  #giveBack(grant: Granted): void {
    grant.refund()
    this.#controller.quotaQueues.wake(this.#request.charges)
  }

  #waitOrRefuse(balances: Balances): void {
    if (!this.#wait && patienceMs(this.#request, balances) > 0) this.#wait = this.#newWait()
    const refusing = this.#wait ? this.#wait.hold(balances) : balances
    if (refusing) this.#refuseQuota(refusing)
  }

  #newWait(): QuotaWait {
    const { quotaQueues, clock } = this.#controller
    return new QuotaWait(quotaQueues, clock, this.#request, {
      retry: (): void => this.#later(this.#charge, undefined),
      expired: (balances): void => this.#later(this.#refuseQuota, balances),
    })
  }

  #refuseQuota(balances: Balances): void {
    this.#leave('unmeasured')
    this.balances = balances
    this.#listener.refused(this.#controller.quotaRefusal(this.#request, balances))
  }

  #deny(): boolean {
    const { denials } = this.#request
    const enforced = denials.filter((denial) => !denial.shadow)
    const blamed = enforced.length > 0 ? enforced : denials
    const limits = blamed.map((denial) => denial.name)
    const reason = blamed.every(({ isTooDear }): boolean => isTooDear === true) ? 'quota' : 'denied'
    if (enforced.length > 0) this.#refuse(withoutWait(reason, limits))
    else if (!this.#request.unread) this.#listener.wouldRefuse(withoutWait(reason, limits))
    return enforced.length > 0
  }

  #judge(verdict: Verdict): void {
    if (this.#over) {
      if (verdict.kind === 'granted') this.#giveBack(verdict)
    } else if (verdict.kind === 'granted') {
      this.#stopWaiting(verdict.balances)
      this.#grant = verdict
      this.balances = verdict.balances
      if (verdict.balances.some(isExceeded)) this.#reportShadowLimits()
      this.#listener.charged()
    } else if (verdict.kind === 'exceeded') {
      this.#waitOrRefuse(verdict.balances)
    } else {
      const limits = [...new Set(verdict.rules.map((rule) => rule.name))]
      this.#refuse(this.#controller.refusal(this.#request, 'store', undefined, limits))
    }
  }

  #reportShadowLimits(): void {
    const tripped = this.#request.charges.filter((_, index) => isExceeded(this.balances[index]))
    const limits = [...new Set(tripped.map((charge) => charge.rule.name))]
    this.#listener.wouldRefuse(withoutWait('quota', limits))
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

function withoutQueue(charges: readonly Charge[], queued: Balances | undefined): readonly Charge[] {
  return charges.filter((_, index): boolean => !queued?.[index])
}

function isExceeded(balance: Balance | undefined): boolean {
  return balance?.exceeded !== undefined && !balance.awaitsAnswers
}

function withoutWait(reason: RefusalReason, limits: readonly string[]): Refusal {
  return { kind: 'refusal', reason, limits, retryAfterSeconds: undefined }
}
