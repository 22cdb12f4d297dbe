import { firstInstantMs } from '../../../quota/calendar.ts'

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec']
const COMMON = /^\[?(\d\d?)\/([a-z]{3})\/(\d{4}):(\d\d:\d\d:\d\d(?:\.\d+)?)(?: ?([+-]\d\d:?\d\d))?\]?$/i
const ISO = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?) ?(?:(Z|UTC)|([+-]\d\d(?::?\d\d)?))?$/i
const UNIX = /^\d{9,19}(?:\.\d+)?$/
/** As milliseconds this is 1973, and as seconds the year 5138, so a Unix time's size tells its unit. */
const LEAST_UNIX_MS = 1e11
/** Clocks change on the quarter hour. */
const QUARTER_HOUR_MS = 900_000

interface LoggedTime {
  readonly unixMs: number
  /** False when the log gives whole seconds. */
  readonly isPrecise: boolean
  /** It names no zone. */
  readonly isLocal?: true | undefined
}

let last: { text: string; time: LoggedTime | undefined } = { text: '', time: undefined }

/** The common log format's time, ISO 8601, or a Unix time in s, ms, µs or ns. With no zone it is UTC. */
export function parseTime(text: string): LoggedTime | undefined {
  // Neighbouring lines mostly share their time.
  if (text !== last.text) last = { text, time: UNIX.test(text) ? unixTime(text) : calendarTime(text) }
  return last.time
}

const offsetsMs = new Map<string, number>()

/** The instant at which a zone's clocks showed what UTC's show at `localMs`. An hour that came twice is the first. */
export function fromLocal(localMs: number, timeZone: string): number {
  // Intl is too slow to ask for every line.
  const quarterMs = localMs - (localMs % QUARTER_HOUR_MS)
  const key = `${timeZone} ${quarterMs}`
  const offsetMs = offsetsMs.get(key) ?? quarterMs - firstInstantMs(timeZone, quarterMs)
  offsetsMs.set(key, offsetMs)
  return localMs - offsetMs
}

function unixTime(text: string): LoggedTime {
  let unixMs = Number(text)
  if (unixMs < LEAST_UNIX_MS) return { unixMs: Math.round(unixMs * 1000), isPrecise: text.includes('.') }
  while (unixMs >= LEAST_UNIX_MS * 1000) unixMs /= 1000
  return { unixMs: Math.round(unixMs), isPrecise: true }
}

function calendarTime(text: string): LoggedTime | undefined {
  const [, date, time, utc, offset] = ISO.exec(text.replace(COMMON, commonAsIso)) ?? []
  if (time === undefined) return undefined
  const zone = offset ?? '+00'
  const unixMs = Date.parse(`${date}T${time.replace(',', '.')}${zone.slice(0, 3)}:${zone.slice(3).slice(-2) || '00'}`)
  return unixMs >= 0 ? { unixMs, isPrecise: time.length > 8, isLocal: utc || offset ? undefined : true } : undefined
}

function commonAsIso(_: string, day: string, month: string, year: string, time: string, zone = ''): string {
  const monthNumber = String(MONTHS.indexOf(month.toLowerCase()) + 1)
  return `${year}-${monthNumber.padStart(2, '0')}-${day.padStart(2, '0')}T${time}${zone}`
}
