import { sum } from '../average.ts'
import type { Demand, Share } from './messages.ts'

/**
 * Splits a limit by demand, best standing first. The standing that does not fit is split in proportion, and those
 * after it get nothing anywhere. What nobody wants is split evenly.
 */
export function sharesOf(limit: number, demands: readonly Demand[]): Share[] {
  const totals = new Map<number, number>()
  for (const { standing, slots } of demands.flat()) totals.set(standing, (totals.get(standing) ?? 0) + slots)
  let left = limit
  let cutoff = Infinity
  let fitting = 0
  for (const [standing, slots] of [...totals].sort(([a], [b]): number => a - b)) {
    if (slots > left) {
      cutoff = standing
      fitting = left / slots
      left = 0
      break
    }
    left -= slots
  }
  const granted = ({ standing, slots }: Demand[number]): number =>
    standing < cutoff ? slots : standing === cutoff ? fitting * slots : 0
  return demands.map((demand): Share => ({ slots: sum(demand, granted) + left / demands.length, cutoff }))
}
