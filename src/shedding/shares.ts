import { PRIORITIES } from '../policy/priority.ts'

/** One gateway's part of the fleet's limit. */
export interface Share {
  /** Perhaps fractional. The shares of all gateways add up to the limit. */
  readonly slots: number
  /** For each class by rank: slots that it may borrow beyond the share, or -Infinity if the fleet has none for it. */
  readonly extra: readonly number[]
}

/**
 * Splits a limit by demand, highest class first. The class that does not fit is split max-min fairly, and those below
 * it get nothing anywhere. A class that does fit may borrow, because its bursts come faster than the fleet can talk;
 * the class on the margin pays the loan back at the next exchange.
 */
export function shareOf(limit: number, own: readonly number[], peers: readonly (readonly number[])[]): Share {
  let left = limit
  let slots = 0
  const extra = PRIORITIES.map((_, rank): number => {
    if (left <= 0) return -Infinity
    const wanted = own[rank] ?? 0
    const demands = [wanted, ...peers.map((peer): number => peer[rank] ?? 0)]
    const level = waterLevel(left, demands)
    left = level === Infinity ? left - demands.reduce((sum, demand): number => sum + demand) : 0
    slots += Math.min(wanted, level)
    return wanted < level ? 1 + 2 * Math.sqrt(slots) : 0
  })
  return { slots: slots + left / (peers.length + 1), extra }
}

/** The most that any one demand gets when `room` is shared max-min fairly. Infinity when all fit. */
function waterLevel(room: number, demands: readonly number[]): number {
  let left = room
  for (const [index, demand] of demands.toSorted((a, b): number => a - b).entries()) {
    const level = left / (demands.length - index)
    if (demand > level) return level
    left -= demand
  }
  return Infinity
}
