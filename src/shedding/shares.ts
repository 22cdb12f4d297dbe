import { PRIORITIES } from '../policy/priority.ts'

/** One gateway's part of the fleet's limit. */
interface Share {
  /** Perhaps fractional. The shares of all gateways add up to the limit. */
  readonly slots: number
  /** The classes whose rank is below this get all that they want here, and may borrow `loan` more. */
  readonly served: number
  readonly loan: number
  /** The lowest class, by rank, that gets anything anywhere. */
  readonly marginal: number
}

/**
 * Splits a limit by demand, highest class first. The class that does not fit is split max-min fairly, and those below
 * it get nothing anywhere. A class that does fit may borrow, because its bursts come faster than the fleet can talk;
 * the class on the margin pays the loan back at the next exchange.
 */
export function shareOf(limit: number, own: readonly number[], peers: readonly (readonly number[])[]): Share {
  let left = limit
  let slots = 0
  let served = 0
  let loan = 0
  for (const rank of PRIORITIES.keys()) {
    const wanted = own[rank] ?? 0
    const demands = [wanted, ...peers.map((peer): number => peer[rank] ?? 0)]
    const level = waterLevel(left, demands)
    slots += Math.min(wanted, level)
    if (wanted < level) {
      served = rank + 1
      loan = 1 + 2 * Math.sqrt(slots)
    }
    if (level < Infinity) return { slots, served, loan, marginal: rank }
    left -= demands.reduce((sum, demand): number => sum + demand)
  }
  return { slots: slots + left / (peers.length + 1), served, loan, marginal: PRIORITIES.length - 1 }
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
