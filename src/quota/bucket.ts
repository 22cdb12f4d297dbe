import { earned, type Meter, msToEarn, type State } from './meter.ts'
import type { Shape } from './shape.ts'

/**
 * used(now) = max(0, used − (now − mark) × rate), where `mark` is the time of the last charge.
 * A token bucket's `used` is its missing tokens, and a leaky bucket's is its backlog.
 */
export const bucket: Meter = {
  fresh(_shape: Shape, nowMs: number): State {
    return { used: 0, mark: nowMs, startMs: nowMs }
  },

  roll(shape: Shape, state: State, nowMs: number): State {
    // Waiting for a clock that stepped back to catch up would stop the refill for that long.
    const anchored =
      nowMs < state.mark ? { used: state.used, mark: nowMs, startMs: Math.min(state.startMs, nowMs) } : state
    return bucket.usedAt(shape, anchored, nowMs) > 0 ? anchored : bucket.fresh(shape, nowMs)
  },

  usedAt(shape: Shape, state: State, nowMs: number): number {
    return Math.max(0, state.used - earned(nowMs - state.mark, shape.amount, shape.periodMs))
  },

  fallsToAtMs(shape: Shape, state: State, units: number): number {
    return state.mark + msToEarn(state.used - units, shape.amount, shape.periodMs)
  },

  add(shape: Shape, state: State, units: number, chargedAtMs: number, nowMs: number): State {
    if (units < 0 && chargedAtMs < state.startMs) return state
    const used = Math.max(0, bucket.usedAt(shape, state, nowMs) + units)
    return { used, mark: nowMs, startMs: Math.min(state.startMs, chargedAtMs) }
  },
}
