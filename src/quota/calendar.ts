import { KIND, type Shape } from './shape.ts'

const DAY_MS = 86_400_000
const WEEK_MS = 7 * DAY_MS
const NOMINAL_MONTH_MS = 30 * DAY_MS
/** Unix time began on a Thursday. */
const FIRST_MONDAY_MS = 4 * DAY_MS

/** When the previous window started, then the present one and the next, and when that one ends. */
export type Boundaries = readonly [number, number, number, number]

/** The start of the window that holds `atMs` in UTC, or of one that is `later` windows on. */
export function utcStartMs({ kind, periodMs }: Shape, atMs: number, later = 0): number {
  if (kind === KIND.calendarWindow) {
    const months = periodMs / NOMINAL_MONTH_MS
    const date = new Date(atMs)
    const month = (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth()
    return Date.UTC(1970, month - (month % months) + later * months)
  }
  const originMs = periodMs % WEEK_MS === 0 ? FIRST_MONDAY_MS : 0
  return originMs + (Math.floor((atMs - originMs) / periodMs) + later) * periodMs
}

/** Intl is slow, so it is asked once a window. */
const latest = new WeakMap<Shape, Boundaries>()
const formats = new Map<string, Intl.DateTimeFormat>()

/** The windows around `atMs` in the shape's time zone. */
export function boundariesAround(shape: Shape, timeZone: string, atMs: number): Boundaries {
  const known = latest.get(shape)
  if (known && known[1] <= atMs && atMs < known[2]) return known
  const localMs = atMs + offsetMs(timeZone, atMs)
  const startMs = (later: number): number => firstInstantMs(timeZone, utcStartMs(shape, localMs, later))
  // A clock that is set back across midnight shows a day that has already ended.
  const present = startMs(1) <= atMs ? 1 : 0
  const found: Boundaries = [startMs(present - 1), startMs(present), startMs(present + 1), startMs(present + 2)]
  latest.set(shape, found)
  return found
}

/** When the zone's clocks first show a time, or skip it. */
export function firstInstantMs(timeZone: string, localMs: number): number {
  const before = localMs - offsetMs(timeZone, localMs - DAY_MS)
  const after = localMs - offsetMs(timeZone, localMs + DAY_MS)
  return [before, after].find((atMs): boolean => atMs + offsetMs(timeZone, atMs) === localMs) ?? before
}

function offsetMs(timeZone: string, atMs: number): number {
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' })
  formats.set(timeZone, format)
  const [, sign, hours = 0, minutes = 0] = /GMT(\D)(\d+):(\d+)/.exec(format.format(atMs)) ?? []
  return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000
}
