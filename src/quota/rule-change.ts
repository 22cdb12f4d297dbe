import { isSameWindow, meterOf, present, type Stored, usedNow } from './arithmetic.ts'
import type { State } from './meter.ts'
import { intern, KIND, type Shape } from './shape.ts'

/**
 * A counter under the rule that it had before a change. A smaller or faster rule forgets what was used, so the former
 * one goes on counting beside it, and changing back neither loses nor gains anything. It never refuses.
 */
export interface Former extends Stored {
  /** When what was used before the change would have come back. */
  readonly untilMs: number
}

/** A counter as Redis would read it, which stores no time zone: in that of the charge, if the window is the same. */
export function inZoneOf(stored: Stored, charged: Shape): Stored {
  if (stored.shape === charged) return stored
  const timeZone = isSameWindow(stored.shape, charged) ? charged.timeZone : undefined
  return timeZone === stored.shape.timeZone
    ? stored
    : { shape: intern({ ...stored.shape, timeZone }), state: stored.state }
}

/** Moves a counter to a changed rule. lua/quota.lua repeats it. */
export function changeRule(
  stored: Stored,
  former: Former | undefined,
  shape: Shape,
  nowMs: number,
): { state: State; former: Former | undefined } {
  let state = present(stored, shape, nowMs)
  if (former && shape.periodMs >= former.shape.periodMs) {
    const recalled = recall(former, shape, nowMs)
    const meter = meterOf(shape)
    if (meter.usedAt(shape, recalled, nowMs) >= meter.usedAt(shape, state, nowMs)) state = recalled
  }
  const used = usedNow(stored, nowMs)
  if (used === 0 || isSameWindow(stored.shape, shape) || (former && knowsMore(former, stored.shape, used, nowMs))) {
    return { state, former }
  }
  const last = present(stored, stored.shape, nowMs)
  return { state, former: { shape: stored.shape, state: last, untilMs: fullByMs(stored.shape, last) } }
}

/** What a more generous rule granted in between is no debt. */
function recall(former: Former, shape: Shape, nowMs: number): State {
  const meter = meterOf(shape)
  const state = present(former, shape, nowMs)
  const most = Math.min(former.shape.size, shape.size)
  return meter.usedAt(shape, state, nowMs) > most ? { ...meter.fresh(shape, nowMs), used: most } : state
}

/** A counter keeps one former rule: that with the longer period, or else that which has used more. */
function knowsMore(former: Former, other: Shape, otherUsed: number, nowMs: number): boolean {
  if (former.shape.periodMs !== other.periodMs) return former.shape.periodMs > other.periodMs
  return Math.min(usedNow(former, nowMs), former.shape.size) > otherUsed
}

function fullByMs({ kind, amount, periodMs }: Shape, { used, mark, startMs }: State): number {
  if (kind === KIND.slidingWindow) return startMs + (used > 0 ? 2 : 1) * periodMs
  return kind <= KIND.leakyBucket ? mark + Math.ceil((used * periodMs) / amount) + 1 : mark
}
