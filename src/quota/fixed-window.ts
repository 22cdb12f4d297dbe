import { boundariesAround, utcStartMs } from './calendar.ts'
import type { Meter, State } from './meter.ts'
import { KIND, type Shape } from './shape.ts'

/** `used` counts from `startMs` until `mark`, the window's end. */
export const fixedWindow: Meter = {
  fresh(shape: Shape, nowMs: number): State {
    if (shape.kind === KIND.callerWindow) return { used: 0, mark: nowMs + shape.periodMs, startMs: nowMs }
    if (shape.timeZone === undefined)
      return { used: 0, mark: utcStartMs(shape, nowMs, 1), startMs: utcStartMs(shape, nowMs) }
    const [, startMs, mark] = boundariesAround(shape, shape.timeZone, nowMs)
    return { used: 0, mark, startMs }
  },

  roll(shape: Shape, state: State, nowMs: number): State {
    if (state.used === 0 || nowMs >= state.mark) return fixedWindow.fresh(shape, nowMs)
    // A clock that steps back a little stays in this window. After a long step the count moves to the present one.
    return nowMs < state.startMs - shape.periodMs ? { ...fixedWindow.fresh(shape, nowMs), used: state.used } : state
  },

  usedAt(_shape: Shape, state: State): number {
    return state.used
  },

  fallsToAtMs(_shape: Shape, state: State): number {
    return state.mark
  },

  add(shape: Shape, state: State, units: number, chargedAtMs: number): State {
    // A caller's window opens when its first charge is reported, which a synced gateway does a little late.
    const opensWindow = units > 0 && shape.kind === KIND.callerWindow
    if (chargedAtMs < state.startMs && !opensWindow) return state
    return { used: Math.max(0, state.used + units), mark: state.mark, startMs: Math.min(state.startMs, chargedAtMs) }
  },
}
