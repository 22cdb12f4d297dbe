import { BadValue } from '../errors.ts'
import type { Rate } from '../model.ts'
import { advice } from '../text/wording.ts'

export const DAY_MS = 86_400_000
/** Node's timers overflow at 24.8 days. */
const MAX_DURATION_MS = 24 * DAY_MS
const MAX_PERIOD_MS = 3660 * DAY_MS
/** Keeps every balance exact in a double, and within what a RateLimit field can carry. */
const MAX_AMOUNT = 1e14

/** Each unit's length, then its spellings, of which the first is the one that Spillway prints. */
const TIME_UNITS: readonly (readonly [ms: number, name: string, ...spellings: string[]])[] = [
  [1, 'ms', 'msec', 'millisecond', 'milliseconds'],
  [1000, 's', 'sec', 'secs', 'second', 'seconds'],
  [60_000, 'min', 'm', 'mins', 'minute', 'minutes'],
  [3_600_000, 'h', 'hr', 'hrs', 'hour', 'hours'],
  [DAY_MS, 'day', 'd', 'days'],
  [7 * DAY_MS, 'week', 'w', 'wk', 'weeks'],
  [30 * DAY_MS, 'month', 'mo', 'months'],
  [360 * DAY_MS, 'year', 'y', 'yr', 'years'],
]
const MONTHS: Readonly<Record<string, number>> = { month: 1, year: 12 }
const MULTIPLES: Readonly<Record<string, number>> = { '': 1, k: 1e3, K: 1e3, M: 1e6 }
const SIZE_UNITS = ['', 'k', 'm', 'g', 't']

/** `600`, `0.5`, `10k`, `2M`, `1_000_000` or `1,000,000`. */
export function parseAmount(text: string): number {
  const match = /^((?:[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+)(?:\.\d+)?(?:e\d+)?|\.\d+) ?([kKM]?)$/.exec(text)
  if (!match) throw new BadValue('expected a number that is not negative, such as 20, 0.5 or 10k')
  const [, digits = '', multiple = ''] = match
  if (/^[1-9]\d{0,2}\.000$/.test(digits)) throw new BadValue('the dot could mean thousands or decimals; leave it out')
  const amount = Number((Number(digits.replace(/[,_ ]/g, '')) * (MULTIPLES[multiple] ?? 1)).toPrecision(15))
  if (amount > MAX_AMOUNT) throw new BadValue(`expected at most ${MAX_AMOUNT.toLocaleString('en-US')}`)
  return amount
}

function parseTimeUnit(text: string): { ms: number; name: string } {
  const unit = TIME_UNITS.find((spellings): boolean => spellings.includes(text.toLowerCase()))
  if (unit && text !== 'M') return { ms: unit[0], name: unit[1] }
  if (unit) throw new BadValue('M could mean either; write min or month')
  const names = TIME_UNITS.flatMap(([, ...spellings]): string[] => spellings.filter((name): boolean => name.length > 2))
  const hint = advice(text, names)
  throw new BadValue(`expected a unit of ms, s, min, h, day or month${hint.startsWith('did') ? `; ${hint}` : ''}`)
}

export function parseDurationMs(text: string): number {
  const durationMs = parseLongDurationMs(text)
  if (durationMs > MAX_DURATION_MS) throw new BadValue('expected at most 24 days, the longest that a timer can wait')
  return durationMs
}

export function parseBanMs(text: string): number {
  const banMs = parseLongDurationMs(text)
  if (banMs < 1 || banMs > MAX_PERIOD_MS) throw new BadValue('expected a duration from 1ms to 10 years')
  return banMs
}

function parseLongDurationMs(text: string): number {
  if (text === '0') return 0
  const match = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/i.exec(text)
  if (!match) throw new BadValue('expected a duration with its unit, such as 100ms, 30s or 5min')
  return Math.round(Number(match[1]) * parseTimeUnit(match[2] ?? '').ms)
}

export function parseRate(text: string): Rate | 'unlimited' | 'deny' {
  const word = text.toLowerCase()
  if (word === 'unlimited' || word === 'deny') return word
  const match = /^(\d[^/]{0,30}?)(?:\s*\/\s*|\s+per\s+)(\d+(?:\.\d+)?)?\s*([a-z]+)$/i.exec(text)
  if (!match) throw new BadValue('expected N/PERIOD, such as 600/min or 300/5min, or else unlimited or deny')
  const amount = parseAmount(match[1] ?? '')
  if (amount === 0) throw new BadValue('expected more than 0; write deny to refuse every request')
  const multiple = Number(match[2] ?? 1)
  const unit = parseTimeUnit(match[3] ?? '')
  const periodMs = Math.round(multiple * unit.ms)
  if (periodMs < 1 || periodMs > MAX_PERIOD_MS) throw new BadValue('expected a period from 1ms to 10 years')
  const months = MONTHS[unit.name] === undefined ? undefined : multiple * (MONTHS[unit.name] ?? 1)
  if (months !== undefined && !Number.isInteger(months)) throw new BadValue('expected a whole number of months')
  return { amount, periodMs, months }
}

/** `512`, `64KB` or `1.5 GiB`. Every unit is a power of 1,024, as in nginx. */
export function parseBytes(text: string): number {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$/.exec(text.toLowerCase())
  const bytes = match ? Math.round(Number(match[1]) * 1024 ** SIZE_UNITS.indexOf(match[2] ?? '')) : 0
  if (bytes < 1 || !Number.isSafeInteger(bytes)) throw new BadValue('expected a size such as 64KB, 10MB or 2GB')
  return bytes
}

/** In the largest unit that divides it, such as `90s` or `5min`. */
export function formatDuration(durationMs: number): string {
  const units = TIME_UNITS.filter(([ms]): boolean => ms <= DAY_MS && durationMs % ms === 0)
  const [ms, name] = units.at(-1) ?? [1, 'ms']
  return `${durationMs / ms}${name}`
}

export function formatRate({ amount, periodMs, months }: Rate): string {
  const period = months === undefined ? formatDuration(periodMs) : `${months}month`
  return `${amount}/${period.replace(/^1(?=[a-z])/, '')}`
}
