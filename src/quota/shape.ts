import type { Rule } from '../policy/model.ts'

/** Tokens are counted in whole millionths, so that ten costs of 0.1 are exactly 1. */
export const UNITS_PER_TOKEN = 1_000_000

/** These numbers are stored in Redis, and lua/quota.lua has the same. */
export const KIND = {
  concurrencyOnly: 0,
  tokenBucket: 1,
  leakyBucket: 2,
  callerWindow: 3,
  clockWindow: 4,
  calendarWindow: 5,
  slidingWindow: 6,
} as const

export type Kind = (typeof KIND)[keyof typeof KIND]

/** What the arithmetic needs of a rule. A counter keeps the shape it was written under, so a change can be seen. */
export interface Shape {
  readonly name: string
  readonly kind: Kind
  /** Units earned in each period. */
  readonly amount: number
  readonly periodMs: number
  /** Units that a full counter holds. */
  readonly size: number
  /** Zero for no bound. */
  readonly concurrent: number
  /** Where a window's midnights are. Redis does not store it, and it decides only how the next window opens. */
  readonly timeZone?: string | undefined
}

const LONG_MS = 3_600_000
const MAX_CONCURRENT = 2 ** 32 - 1
const shapeByRule = new WeakMap<Rule, Shape>()
const shapeByNumbers = new Map<string, Shape>()

export function shapeOf(rule: Rule): Shape {
  let shape = shapeByRule.get(rule)
  if (!shape) {
    shape = intern(build(rule))
    shapeByRule.set(rule, shape)
  }
  return shape
}

/** Shapes with the same name and numbers are one object, across reloads too. */
export function intern(shape: Shape): Shape {
  const numbers = [
    shape.name,
    shape.kind,
    shape.amount,
    shape.periodMs,
    shape.size,
    shape.concurrent,
    shape.timeZone,
  ].join()
  if (!shapeByNumbers.has(numbers)) shapeByNumbers.set(numbers, shape)
  return shapeByNumbers.get(numbers) as Shape
}

/** A long quota takes an hour or more to refill, so it is kept through restarts, outages and an emptied Redis. */
export function isLong({ amount, periodMs, size }: Shape): boolean {
  return periodMs >= LONG_MS || size * periodMs >= LONG_MS * amount
}

/** No cost above zero rounds down to free. */
export function toUnits(tokens: number): number {
  return tokens > 0 ? Math.max(1, Math.round(tokens * UNITS_PER_TOKEN)) : 0
}

function build(rule: Rule): Shape {
  const { name, rate } = rule
  const concurrent = Math.min(rule.concurrent ?? 0, MAX_CONCURRENT)
  if (!rate) return { name, kind: KIND.concurrencyOnly, amount: 1, periodMs: 1, size: 0, concurrent }
  const kind = kindOf(rule)
  const amount = toUnits(rate.amount)
  const periodMs = Math.max(1, Math.round(rate.periodMs))
  let size = amount
  if (kind === KIND.tokenBucket) size = toUnits(rule.burst)
  // Room for the backlog that drains within `maxDelay`, and for the request that joins it.
  if (kind === KIND.leakyBucket) size = Math.floor((rule.maxDelayMs * amount) / periodMs) + UNITS_PER_TOKEN
  return { name, kind, amount, periodMs, size, concurrent, timeZone: rule.timeZone }
}

function kindOf({ algorithm, align, rate }: Rule): Kind {
  if (algorithm === 'token-bucket') return KIND.tokenBucket
  if (algorithm === 'leaky-bucket') return KIND.leakyBucket
  if (algorithm === 'sliding-window') return KIND.slidingWindow
  if (align === 'caller') return KIND.callerWindow
  return rate?.months === undefined ? KIND.clockWindow : KIND.calendarWindow
}
