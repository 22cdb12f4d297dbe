import { clamp, sum } from '../average.ts'
import type { Report } from '../fleet/messages.ts'
import { demandsOn, reachOf } from '../fleet/shares.ts'
import type { Pressure } from '../measure/reading.ts'
import type { Tick } from '../measure/tick.ts'
import { LEVELS } from '../queue/usage.ts'
import type { Bounds } from '../work.ts'
import type { Bottleneck } from './bottleneck.ts'

/** Sums up what the gateways report of the requests that want one bottleneck's slots. */
export function pressureOn(
  bottleneck: Pick<Bottleneck, 'id' | 'routes' | 'limit'>,
  reports: readonly Pick<Report, 'bottlenecks'>[],
  bounds: Bounds,
  mode: Tick['mode'],
): Pressure {
  const own = reports.flatMap(({ bottlenecks }): Report['bottlenecks'] =>
    bottlenecks.filter(({ id }): boolean => id === bottleneck.id),
  )
  const unmet = sum(own, (each): number => each.unmet)
  const inFlight = sum(bottleneck.routes, (route): number => route.inFlight)
  const limit = Math.max(bounds.min, bottleneck.limit)
  // The policy's maximum, or one gateway's share, may hold requests back while this limit has room.
  const pressing = limit < bounds.max && unmet > 0 && inFlight + Math.min(unmet, 1 + limit / 2) >= limit
  const waiting = own.flatMap((each): number[] => each.waiting)
  // Classes that want under half of the slots only wait for the calls of lower ones to end.
  const { cutoff } = reachOf(limit / 2, demandsOn(bottleneck.id, reports))
  const [highest, lowest] = [Math.min(...waiting), Math.max(...waiting)]
  const heldRank = waiting.length > 0 ? clamp(Math.floor(cutoff / LEVELS), highest, lowest) : Infinity
  const backlogMs = Math.max(0, ...own.map((each): number => each.backlogMs))
  return { throttled: mode === 'shadow' ? inFlight > limit : pressing, waiting, heldRank, backlogMs }
}
