import type { Rule } from '../policy/model.ts'
import type { Balance, Charge, Counter, Granted, Verdict } from './store.ts'

/*
 * A ban is a counter of its own, beside its limit's: a bucket of one token that takes the ban's length to refill.
 * Every request needs it full, and a refusal by the limit spends it. A ban is therefore shared, saved, put back and
 * reset as any counter is.
 */

/** No limit's name has this character. */
const MARK = '!'

export const banName = (limit: string): string => limit + MARK
export const isBan = (name: string): boolean => name.endsWith(MARK)
export const bannedBy = ({ limit }: Counter): string => limit.slice(0, -MARK.length)

interface BanRules {
  readonly check: Rule
  readonly start: Rule
}

const rulesByLimit = new WeakMap<Rule, BanRules>()

export function banRules(limit: Rule): BanRules {
  let rules = rulesByLimit.get(limit)
  if (!rules) {
    const check: Rule = {
      ...limit,
      name: banName(limit.name),
      rate: { amount: 1, periodMs: limit.banMs as number, months: undefined },
      algorithm: 'token-bucket',
      burst: 1,
      timeZone: undefined,
      banMs: undefined,
      concurrent: undefined,
      settlement: undefined,
      onStoreFailure: limit.onStoreFailure === 'deny' ? 'allow' : limit.onStoreFailure,
    }
    // Exact, so that only one gateway starts it. In shadow, so that one that has started holds up no other.
    rules = { check, start: { ...check, syncMs: undefined, shadow: true } }
    rulesByLimit.set(limit, rules)
  }
  return rules
}

export const canBan = ({ rule }: Charge): boolean => rule.banMs !== undefined

type Answer = Verdict | Promise<Verdict>

/** Adds the bans to a store's own `charge`. It returns a promise only when that does. */
export function chargeWithBans(charges: readonly Charge[], charge: (charges: readonly Charge[]) => Answer): Answer {
  const indexes = charges.flatMap((each, index): number | [] => (canBan(each) ? index : []))
  const banCharge = (index: number, use: keyof BanRules): Charge => {
    const { rule, owner, subject } = charges[index] as Charge
    return { rule: banRules(rule)[use], owner, subject, cost: use === 'start' ? 1 : 0 }
  }
  const checks = indexes.map((index): Charge => banCharge(index, 'check'))

  return then(charge([...charges, ...checks]), (verdict): Answer => {
    if (verdict.kind === 'unavailable') return verdict
    const balances = verdict.balances.slice(0, charges.length)
    const banned: number[] = []
    const starting: number[] = []
    for (const [at, index] of indexes.entries()) {
      const ban = verdict.balances[charges.length + at]
      if (ban?.exceeded) {
        banned.push(index)
        balances[index] = underBan(balances[index], ban)
      } else if (earnsBan(balances[index])) starting.push(index)
    }
    const result: Verdict =
      verdict.kind === 'granted' ? freeOf(banned, verdict, balances) : { kind: 'exceeded', balances }
    if (starting.length === 0) return result

    // The refusal waits for this, so that the ban holds everywhere by then, and ends no later than advertised.
    return then(charge(starting.map((index): Charge => banCharge(index, 'start'))), (started): Verdict => {
      for (const [at, index] of starting.entries()) {
        const ban = started.kind === 'granted' && started.balances[at]
        if (ban) balances[index] = underBan(balances[index], ban)
      }
      return result
    })
  })
}

function then(answer: Answer, next: (verdict: Verdict) => Answer): Answer {
  return answer instanceof Promise ? answer.then(next) : next(answer)
}

function earnsBan(balance: Balance | undefined): boolean {
  return balance?.exceeded === 'rate' && !balance.awaitsAnswers && !balance.isStale
}

/** The limit may still have no room when the ban ends, and a retry then would start another. */
function underBan(own: Balance | undefined, { fullInMs: endsInMs }: Balance): Balance {
  const { fullInMs = 0, waitMs = 0 } = own ?? {}
  return { remaining: 0, fullInMs: Math.max(fullInMs, endsInMs), exceeded: 'rate', waitMs: Math.max(waitMs, endsInMs) }
}

/** A shadow limit counts only what it would have let through, so the charges under its ban are returned. */
function freeOf(banned: readonly number[], grant: Granted, balances: Granted['balances']): Granted {
  return {
    kind: 'granted',
    balances,
    delayMs: grant.delayMs,
    answered: (status): void => grant.answered(status),
    settle(finalCosts = []): void {
      const costs = [...finalCosts]
      for (const index of banned) costs[index] = 0
      grant.settle(costs)
    },
    refund: (): void => grant.refund(),
  }
}
