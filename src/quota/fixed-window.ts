import type { Meter, State } from './meter.ts'
import { KIND, type Shape } from './shape.ts'

const DAY_MS = 86_400_000
const WEEK_MS = 7 * DAY_MS
const NOMINAL_MONTH_MS = 30 * DAY_MS
/** Unix time began on a Thursday. */
const FIRST_MONDAY_MS = 4 * DAY_MS

/** `used` counts from `startMs` until `mark`, the window's end. */
export const fixedWindow: Meter = {
  fresh({ kind, periodMs }: Shape, nowMs: number): State {
    if (kind === KIND.calendarWindow) {
      const months = periodMs / NOMINAL_MONTH_MS
      const date = new Date(nowMs)
      const month = (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth()
      const first = month - (month % months)
      return { used: 0, mark: Date.UTC(1970, first + months), startMs: Date.UTC(1970, first) }
    }
    const originMs = periodMs % WEEK_MS === 0 ? FIRST_MONDAY_MS : 0
    const startMs = kind === KIND.callerWindow ? nowMs : originMs + Math.floor((nowMs - originMs) / periodMs) * periodMs
    return { used: 0, mark: startMs + periodMs, startMs }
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
