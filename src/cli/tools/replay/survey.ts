import { FileError } from '../file-error.ts'
import { OTHER_MESSAGE } from './entry.ts'
import { demandDistinct, logName, readLog } from './lines.ts'
import { parseRecord, Records } from './records.ts'
import type { LogSummary, UnreadableLine } from './report.ts'
import { fromLocal } from './time.ts'
import type { TimeOrder } from './time-order.ts'

const UNREADABLE_SHOWN = 5
/** A batch with folded lines can stand for far more than its size, so room is also made within it. */
const BATCH_CHARACTERS = 2 ** 20
const NOT_TEXT = 'not UTF-8 text, or compressed with something other than gzip'
const FORMATS =
  'an access log: common, combined, JSON lines, W3C, or that of ALB, CloudFront, HAProxy or Envoy. A W3C or CloudFront log needs its #Fields line'

export interface SurveyOptions {
  /** That of the times which name none. */
  readonly timeZone?: string | undefined
  /** `total` is undefined while the log is still being read. */
  progress(done: number, total: number | undefined): void
}

/** Reads the logs, as one, into `order`. Throws `FileError`. */
export async function survey(
  paths: readonly string[],
  order: TimeOrder,
  { timeZone, progress }: SurveyOptions,
): Promise<LogSummary> {
  demandDistinct(paths)
  const counts = { requests: 0, outOfOrder: 0, withoutZone: 0, unreadable: 0 }
  const firstUnreadable: UnreadableLine[] = []
  /** Lines are numbered through all the logs, since a record may come out after its log has ended. */
  const starts: { file: string; after: number }[] = []
  const placeOf = (line: number): Omit<UnreadableLine, 'reason'> => {
    const start = paths.length > 1 && starts.findLast(({ after }): boolean => after < line)
    return start ? { file: start.file, line: line - start.after } : { line }
  }
  let [lineNumber, firstMs, lastMs, isEmpty] = [0, Infinity, 0, true]
  const records = new Records((record, line): void => {
    isEmpty = false
    const entry = parseRecord(record)
    if (typeof entry === 'string') {
      const reason = record.includes('\0') ? NOT_TEXT : entry
      if (entry !== OTHER_MESSAGE && counts.unreadable++ < UNREADABLE_SHOWN)
        firstUnreadable.push({ ...placeOf(line), reason })
      return
    }
    const unixMs = entry.isLocal && timeZone ? fromLocal(entry.unixMs, timeZone) : entry.unixMs
    counts.requests++
    if (entry.isLocal && !timeZone) counts.withoutZone++
    if (unixMs < lastMs) counts.outOfOrder++
    firstMs = Math.min(firstMs, unixMs)
    lastMs = Math.max(lastMs, unixMs)
    order.add(unixMs, record)
  })
  for (const path of paths) {
    starts.push({ file: logName(path), after: lineNumber })
    for await (const lines of readLog(path)) {
      let characters = 0
      for (const line of lines) {
        characters += (line.length + 1) * records.add(line, ++lineNumber)
        if (characters < BATCH_CHARACTERS) continue
        await order.makeRoom(characters)
        characters = 0
      }
      await order.makeRoom(characters)
      progress(lineNumber, undefined)
    }
  }
  records.end()
  if (counts.requests === 0) {
    const [first] = firstUnreadable
    const where = first ? ` (line ${first.line}: ${first.reason})` : ''
    const problem = isEmpty ? 'it is empty' : `no line is a request${where}`
    throw new FileError(first?.file ?? logName(paths[0] ?? '-'), `${problem}; expected ${FORMATS}`)
  }
  return { ...counts, from: new Date(firstMs).toISOString(), to: new Date(lastMs).toISOString(), firstUnreadable }
}
