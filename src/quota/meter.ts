import type { Shape } from './shape.ts'

/** One counter. Amounts are whole units, and times whole Unix milliseconds. */
export interface State {
  readonly used: number
  /** Each meter says what it keeps here. */
  readonly mark: number
  /** What was charged before this time is already forgiven, so refunding it would mint tokens. */
  readonly startMs: number
}

/** One algorithm's arithmetic. lua/quota.lua repeats it operation for operation, and a property test holds them equal. */
export interface Meter {
  fresh(shape: Shape, nowMs: number): State
  /** Moves a stored state to the present. The methods below take its result. */
  roll(shape: Shape, state: State, nowMs: number): State
  usedAt(shape: Shape, state: State, nowMs: number): number
  /** The first time at which no more than `units` are used. Only for a state that uses more now. */
  fallsToAtMs(shape: Shape, state: State, units: number): number
  /** Adds `units`, negative for a refund, to what was charged at `chargedAtMs`. */
  add(shape: Shape, state: State, units: number, chargedAtMs: number, nowMs: number): State
}

export function earned(elapsedMs: number, amount: number, periodMs: number): number {
  return Math.floor((elapsedMs * amount) / periodMs)
}

/** The exact inverse of `earned`, even where the products are too large to be exact. */
export function msToEarn(units: number, amount: number, periodMs: number): number {
  const ms = Math.ceil((units * periodMs) / amount)
  if (earned(ms, amount, periodMs) < units) return ms + 1
  return earned(ms - 1, amount, periodMs) >= units ? ms - 1 : ms
}
