import { crc32 } from 'node:zlib'
import type { CounterKeys } from '../counter-keys.ts'
import type { Entry } from '../counters.ts'
import { intern, type Kind, type Shape } from '../shape.ts'

/*
 * A state file is lines of text: the header, a snapshot's lines, the end mark, then one line for each later change.
 * Of two records of one counter, the later holds. docs/stored-formats.md has a line.
 */
export const HEADER = 'spillway-state 1'
export const SNAPSHOT_END = 'end of snapshot'

type RuleRecord = [
  name: string,
  kind: Kind,
  amount: number,
  periodMs: number,
  size: number,
  concurrent: number,
  timeZone?: string,
]
type StateRecord = [rule: number, used: number, mark: number, startMs: number]
type CounterRecord = [group: string, subject: number, now: StateRecord, former?: StateRecord, formerUntilMs?: number]

/** What Redis has yet to be told of a counter, and when it last told of it. */
export type ArrearRecord = [owed: number, unsure: number, chargedAtMs: number, seenAtMs: number]

export interface SavedEntry extends Entry {
  /** Every entry of an arrears file has one. */
  readonly arrear?: ArrearRecord | undefined
}

interface Line {
  readonly rules: RuleRecord[]
  readonly counters: CounterRecord[]
  readonly arrears?: ArrearRecord[]
}

const CHECKSUM_DIGITS = 8
const checksumOf = (json: string): string => crc32(json).toString(16).padStart(CHECKSUM_DIGITS, '0')

export function encodeLine(entries: readonly SavedEntry[]): string {
  const shapes = new Map<Shape, number>()
  const recordOf = ({ shape, state }: Pick<Entry, 'shape' | 'state'>): StateRecord => {
    if (!shapes.has(shape)) shapes.set(shape, shapes.size)
    return [shapes.get(shape) as number, state.used, state.mark, state.startMs]
  }
  const counters = entries.map((entry): CounterRecord => {
    const { key, former } = entry
    if (!former) return [key.group, key.subjectId, recordOf(entry)]
    return [key.group, key.subjectId, recordOf(entry), recordOf(former), former.untilMs]
  })
  const rules = [...shapes.keys()].map(({ name, kind, amount, periodMs, size, concurrent, timeZone }): RuleRecord => {
    const record: RuleRecord = [name, kind, amount, periodMs, size, concurrent]
    if (timeZone) record.push(timeZone)
    return record
  })
  const arrears = entries[0]?.arrear && entries.map(({ arrear }): ArrearRecord | undefined => arrear)
  const json = JSON.stringify({ rules, counters, arrears })
  return `${checksumOf(json)} ${json}\n`
}

/** Undefined unless the line is as `encodeLine` wrote it. */
export function decodeLine(line: string, keys: CounterKeys): SavedEntry[] | undefined {
  const json = line.slice(CHECKSUM_DIGITS + 1)
  if (!json.startsWith('{') || !line.startsWith(checksumOf(json))) return undefined
  const { rules, counters, arrears }: Line = JSON.parse(json)
  const shapes = rules.map(
    ([name, kind, amount, periodMs, size, concurrent, timeZone]): Shape =>
      intern({ name, kind, amount, periodMs, size, concurrent, timeZone }),
  )
  const storedOf = ([rule, used, mark, startMs]: StateRecord): Pick<Entry, 'shape' | 'state'> => ({
    shape: shapes[rule] as Shape,
    state: { used, mark, startMs },
  })
  return counters.map(([group, subjectId, now, former, untilMs = 0], index): SavedEntry => {
    const { shape, state } = storedOf(now)
    const key = keys.fromDigests(shape.name, group, subjectId)
    return { key, shape, state, former: former && { ...storedOf(former), untilMs }, arrear: arrears?.[index] }
  })
}
