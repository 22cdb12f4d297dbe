import type { ActualCost, TokenPart } from '../policy/model.ts'
import type { Charge } from '../quota/store.ts'

export interface Estimate {
  readonly tokens: number
  /** Whether it covers the whole answer. Otherwise it is only a lower bound. */
  readonly isWhole: boolean
}

/** What became of a request that was forwarded. */
export interface Usage {
  /** Zero when there was none. */
  readonly status: number
  /** Whether the whole response arrived, or at least all that a model had to say. */
  readonly complete: boolean
  /** Undefined when the response gave no usable figure. */
  actual(source: ActualCost): number | undefined
  /** From the text that was relayed, which a log does not have. */
  estimate?(part: TokenPart): Estimate | undefined
  /** Hears that an estimate stood in for a figure of this limit. */
  estimated?(limit: string): void
}

export function needsSettling(charges: readonly Charge[]): boolean {
  for (const charge of charges) if (charge.rule.settlement) return true
  return false
}

export function countsTokens(charges: readonly Charge[]): boolean {
  for (const charge of charges) if (charge.rule.settlement?.actual?.some(isTokens)) return true
  return false
}

function isTokens(source: ActualCost): source is Extract<ActualCost, { from: 'tokens' }> {
  return source.from === 'tokens'
}

export function finalCost({ rule: { name, settlement }, cost }: Charge, usage: Usage): number {
  if (!settlement) return cost
  if (usage.status !== 0 && !settlement.counts(usage.status)) return 0
  if (!settlement.actual) return cost
  const source = settlement.actual.find((each) => usage.actual(each) !== undefined)
  const reported = source && usage.actual(source)
  // A header is final as it arrives. Any other figure from a broken-off response is only a lower bound.
  if (reported !== undefined && (usage.complete || source?.from === 'header')) return reported

  const part = settlement.actual.find(isTokens)?.part
  const estimate = part && usage.estimate?.(part)
  if (!estimate || estimate.tokens <= (reported ?? -1)) return Math.max(reported ?? 0, cost)
  usage.estimated?.(name)
  return estimate.isWhole ? estimate.tokens : Math.max(estimate.tokens, cost)
}
