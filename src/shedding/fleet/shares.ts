import { sum } from '../average.ts'
import type { Demand, Report, Share } from './messages.ts'

/** How far a limit reaches: the first standing that does not fit, the part of it that does, and the slots left over. */
interface Reach {
  readonly cutoff: number
  readonly fitting: number
  readonly left: number
}

/** What each gateway wants of one bottleneck, in the order of the reports. */
export function demandsOn(id: number, reports: readonly Pick<Report, 'bottlenecks'>[]): Demand[] {
  return reports.map(({ bottlenecks }): Demand => bottlenecks.find((each): boolean => each.id === id)?.demand ?? [])
}

export function reachOf(limit: number, demands: readonly Demand[]): Reach {
  const totals = new Map<number, number>()
  for (const { standing, slots } of demands.flat()) totals.set(standing, (totals.get(standing) ?? 0) + slots)
  let left = limit
  for (const [standing, slots] of [...totals].sort(([a], [b]): number => a - b)) {
    if (slots > left) return { cutoff: standing, fitting: left / slots, left: 0 }
    left -= slots
  }
  return { cutoff: Infinity, fitting: 0, left }
}

/**
 * Splits a limit by demand, best standing first. The standing that does not fit is split in proportion, and those
 * after it get nothing anywhere. What nobody wants is split evenly.
 */
export function sharesOf(limit: number, demands: readonly Demand[]): Share[] {
  const { cutoff, fitting, left } = reachOf(limit, demands)
  const granted = ({ standing, slots }: Demand[number]): number =>
    standing < cutoff ? slots : standing === cutoff ? fitting * slots : 0
  return demands.map((demand): Share => ({ slots: sum(demand, granted) + left / demands.length, cutoff }))
}
