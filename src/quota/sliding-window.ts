import { earned, type Meter, msToEarn, type State } from './meter.ts'
import type { Shape } from './shape.ts'

/** used(now) = used + mark × (the share of this window still to come), where `mark` is the previous window's count. */
export const slidingWindow: Meter = {
  fresh({ periodMs }: Shape, nowMs: number): State {
    return { used: 0, mark: 0, startMs: Math.floor(nowMs / periodMs) * periodMs }
  },

  roll(shape: Shape, state: State, nowMs: number): State {
    const { used, mark, startMs } = state
    const { periodMs } = shape
    if (used + mark === 0 || nowMs >= startMs + 2 * periodMs) return slidingWindow.fresh(shape, nowMs)
    if (nowMs >= startMs + periodMs) return { used: 0, mark: used, startMs: startMs + periodMs }
    // A clock that steps back a little stays in this window. After a long step the counts move to the present one.
    return nowMs < startMs - periodMs ? { ...slidingWindow.fresh(shape, nowMs), used, mark } : state
  },

  usedAt({ periodMs }: Shape, { used, mark, startMs }: State, nowMs: number): number {
    return used + (mark - earned(Math.max(0, nowMs - startMs), mark, periodMs))
  },

  fallsToAtMs({ periodMs }: Shape, { used, mark, startMs }: State, units: number): number {
    if (used <= units) return startMs + Math.min(periodMs, msToEarn(mark - (units - used), mark, periodMs))
    return startMs + periodMs + Math.min(periodMs, msToEarn(used - units, used, periodMs))
  },

  add({ periodMs }: Shape, state: State, units: number, chargedAtMs: number): State {
    const { used, mark, startMs } = state
    if (chargedAtMs >= startMs) return { used: Math.max(0, used + units), mark, startMs }
    return chargedAtMs >= startMs - periodMs ? { used, mark: Math.max(0, mark + units), startMs } : state
  },
}
