import type { Balance, Charge, Granted, Verdict } from '../quota/store.ts'
import type { AdmissionController } from './admission-controller.ts'
import { type Refusal, withoutWait } from './refusal.ts'
import type { Classified } from './request.ts'
import { finalCost, type Usage } from './settlement.ts'
import { type Balances, patienceMs, QuotaWait } from './waiting/quota-wait.ts'

export interface PaymentListener {
  /** The quota is paid. Call `takeSlot` once the request is ready to be sent. If it is `unread`, call `resume` first. */
  charged(): void
  /** The admission is over, and cost nothing. */
  refused(refusal: Refusal): void
  wouldRefuse(refusal: Refusal): void
  /** It has exited, and paid these for its charges. Undefined means that they stand. */
  settled?(finalCosts: readonly number[] | undefined): void
  /** Something threw in a later turn of the event loop, where no caller could catch it. */
  crashed(error: unknown): void
}

/** The admission that it is a part of. */
interface Payer {
  readonly isOver: boolean
  withdraw(): void
}

export const NO_BALANCES: Balances = []

/** One request's dealings with its limits: the charge, which may wait for room, and then a refund or a settlement. */
export class Payment {
  balances = NO_BALANCES
  readonly #controller: AdmissionController
  readonly #request: Classified
  readonly #payer: Payer
  readonly #listener: PaymentListener
  #grant: Granted | undefined
  #wait: QuotaWait | undefined

  constructor(controller: AdmissionController, request: Classified, payer: Payer, listener: PaymentListener) {
    this.#controller = controller
    this.#request = request
    this.#payer = payer
    this.#listener = listener
  }

  /** How long a leaky bucket wants the request held. */
  get delayMs(): number {
    return this.#grant?.delayMs ?? 0
  }

  begin(): void {
    if (this.#request.unread) this.#previewUnread()
    else this.#charge()
  }

  answered(status: number): void {
    this.#grant?.answered(status)
    this.#controller.quotaQueues.wake(this.#request.charges)
  }

  /** The request is over. Call `refund` or `settle` in the same turn. */
  end(): void {
    this.#stopWaiting()
    if (this.#grant) this.#controller.quotaQueues.wake(this.#request.charges)
  }

  refund(): void {
    this.#grant?.refund()
  }

  /** With no `usage` its charges stand. */
  settle(usage: Usage | undefined): void {
    let finalCosts: number[] | undefined
    try {
      finalCosts = usage && this.#request.charges.map((charge) => finalCost(charge, usage))
    } finally {
      // A lease that is never settled is renewed for as long as the process lives.
      this.#grant?.settle(finalCosts)
      this.#listener.settled?.(finalCosts)
    }
  }

  #stopWaiting(granted?: Balances): void {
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
      if (isNew && !this.#payer.isOver) this.#preview(withoutQueue(charges, queued))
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
      if (this.#payer.isOver || this.#grant) return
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
    this.#refuse(this.#controller.quotaRefusal(this.#request, balances), balances)
  }

  #refuse(refusal: Refusal, balances = NO_BALANCES): void {
    this.#payer.withdraw()
    this.balances = balances
    this.#listener.refused(refusal)
  }

  #judge(verdict: Verdict): void {
    if (this.#payer.isOver) {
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
