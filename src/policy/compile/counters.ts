import type { Tier } from '../model.ts'
import type { WrittenLimit, WrittenNumbers } from '../schema/limits.ts'
import type { Override } from './overrides.ts'

const RATE_NUMBERS = ['rate', 'burst'] as const
export const BY_TIER = [...RATE_NUMBERS, 'concurrent'] as const

type NumberKeys = readonly (typeof BY_TIER)[number][]

export function isListed(written: WrittenLimit, tier: Tier, keys: NumberKeys = BY_TIER): boolean {
  return keys.some((key): boolean => written[key] instanceof Map && written[key].has(tier.name))
}

/**
 * The name of the counters that a tier or an overridden caller has to itself in a limit that callers share, or nothing.
 * A bucket has one size and one rate, so other numbers need another bucket. `concurrent` or `maxDelay` beside a rate
 * does not, or that one rate would be granted several times.
 */
export function ownCounter(
  written: WrittenLimit,
  tier: Tier,
  override: Override | undefined,
  hasRate: boolean,
): string {
  if (hasRate && isOneCountPerOrg(written, override?.numbers)) return ''
  const keys = hasRate ? RATE_NUMBERS : BY_TIER
  const isOverridden = override !== undefined && keys.some((key): boolean => override.numbers[key] !== undefined)
  const name = `${isListed(written, tier, keys) ? tier.name : ''}${isOverridden ? `/${override.callerId}` : ''}`
  // A rule with no rate keeps no count, so it would wipe that of a counter which it shared.
  return hasRate ? name : `#${name}`
}

/** Any amount can judge one window's count, so an organisation's usage outlasts a change of plan or an override. */
function isOneCountPerOrg({ per, algorithm, rate }: WrittenLimit, override: WrittenNumbers | undefined): boolean {
  if (algorithm !== 'fixed-window' && algorithm !== 'sliding-window') return false
  const rates = [...(rate instanceof Map ? rate.values() : [rate]), override?.rate]
  const periods = rates.flatMap((one): string | [] => (typeof one === 'object' ? `${one.periodMs}/${one.months}` : []))
  return new Set(periods).size === 1 && per?.some(({ kind }): boolean => kind === 'org') === true
}
