import { FileError } from '../file-error.ts'
import { OTHER_MESSAGE } from './entry.ts'
import { logName, readLog } from './lines.ts'
import { parseRecord, Records } from './records.ts'
import type { LogSummary } from './report.ts'
import { fromLocal } from './time.ts'
import type { TimeOrder } from './time-order.ts'

const UNREADABLE_SHOWN = 5
const FORMATS =
  'an access log: common, combined, JSON lines, W3C, or that of ALB, CloudFront, HAProxy or Envoy. A W3C or CloudFront log needs its #Fields line'

export interface SurveyOptions {
  /** That of the times which name none. */
  readonly timeZone?: string | undefined
  /** `total` is undefined while the log is still being read. */
  progress(done: number, total: number | undefined): void
}

/** Reads the whole log into `order`. Throws `FileError`. */
export async function survey(
  path: string,
  order: TimeOrder,
  { timeZone, progress }: SurveyOptions,
): Promise<LogSummary> {
  const counts = { requests: 0, outOfOrder: 0, withoutZone: 0, unreadable: 0 }
  const firstUnreadable: { line: number; reason: string }[] = []
  let [lineNumber, firstMs, lastMs] = [0, Infinity, 0]
  const records = new Records((record, line): void => {
    const entry = parseRecord(record)
    if (typeof entry === 'string') {
      const reason = record.includes('\0') ? 'not UTF-8 text' : entry
      if (entry !== OTHER_MESSAGE && counts.unreadable++ < UNREADABLE_SHOWN) firstUnreadable.push({ line, reason })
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
  for await (const lines of readLog(path)) {
    for (const line of lines) records.add(line, ++lineNumber)
    await order.makeRoom(lines.reduce((characters, line): number => characters + line.length + 1, 0))
    progress(lineNumber, undefined)
  }
  records.end()
  if (counts.requests === 0) {
    const [first] = firstUnreadable
    const where = first ? ` (line ${first.line}: ${first.reason})` : ''
    const problem = first || lineNumber > 1 ? `no line is a request${where}` : 'it is empty'
    throw new FileError(logName(path), `${problem}; expected ${FORMATS}`)
  }
  return { ...counts, from: new Date(firstMs).toISOString(), to: new Date(lastMs).toISOString(), firstUnreadable }
}
