import type { Claim } from './claim.ts'
import type { Balance, Exceeded, Granted } from './store.ts'

/** Ends one claim, moving its charge to `finalUnits`. */
type Finish = (claim: Claim, finalUnits: number) => void

const balanceOf = (claim: Claim): Balance | undefined => claim.balance()

export function exceeded(claims: readonly Claim[]): Exceeded {
  return { kind: 'exceeded', balances: claims.map(balanceOf) }
}

export class Grant implements Granted {
  readonly kind = 'granted'
  readonly balances: readonly (Balance | undefined)[]
  readonly delayMs: number = 0
  readonly #finish: Finish
  #open: readonly Claim[] | undefined

  constructor(claims: readonly Claim[], finish: Finish) {
    this.balances = claims.map(balanceOf)
    for (const claim of claims) this.delayMs = Math.max(this.delayMs, claim.delayMs())
    this.#open = claims
    this.#finish = finish
  }

  settle(finalCosts?: readonly number[]): void {
    const claims = this.#open
    if (!claims) return
    this.#open = undefined
    for (let index = 0; index < claims.length; index++) {
      const claim = claims[index] as Claim
      const cost = finalCosts?.[index]
      this.#finish(claim, cost !== undefined && cost >= 0 ? claim.unitsOf(cost) : claim.units)
    }
  }

  refund(): void {
    this.settle(this.#open?.map((): number => 0))
  }
}
