import type { Policy } from '../../../policy/model.ts'
import { VirtualClock } from '../../../virtual-clock.ts'
import { FileError } from '../file-error.ts'
import { parseCommonLine } from './common-format.ts'
import { Comparison } from './comparison.ts'
import { Coverage } from './coverage.ts'
import { type Entry, OTHER_MESSAGE, type Unreadable } from './entry.ts'
import { gapsOf } from './gaps.ts'
import { parseJsonLine } from './json-format.ts'
import { logName, MAX_LINE_LENGTH, readLog } from './lines.ts'
import type { LogSummary, ReplayReport } from './report.ts'
import { TimeOrder } from './time-order.ts'
import { Trial } from './trial.ts'

const UNREADABLE_SHOWN = 5
const LONGEST_WAIT_MS = 86_400_000

interface ReplayOptions {
  readonly against: Policy | undefined
  /** How many callers to rank. */
  readonly top: number
  /** Takes the log's user for the caller's id. */
  readonly byUser: boolean
  /** `total` is undefined while the log is still being read. */
  progress(done: number, total: number | undefined): void
}

/** Plays an access log through a policy's quotas in virtual time. It opens no connection. Throws `FileError`. */
export async function replay(policy: Policy, path: string, options: ReplayOptions): Promise<ReplayReport> {
  const order = new TimeOrder()
  try {
    return await play(policy, order, await survey(path, order, options), options)
  } finally {
    await order.close()
  }
}

function parseLine(line: string): Entry | Unreadable {
  if (line.length > MAX_LINE_LENGTH) return 'longer than 1 MiB'
  const text = line.trim()
  if (/^\[\s*(?:\{|$)/.test(text)) return "a JSON array; write one object a line, as jq -c '.[]' does"
  return text.startsWith('{') ? parseJsonLine(text) : parseCommonLine(text)
}

/** Reads the whole log into `order`. */
async function survey(path: string, order: TimeOrder, { progress }: ReplayOptions): Promise<LogSummary> {
  const counts = { requests: 0, outOfOrder: 0, unreadable: 0 }
  const firstUnreadable: { line: number; reason: string }[] = []
  let [lineNumber, firstMs, lastMs] = [0, Infinity, 0]
  for await (const lines of readLog(path)) {
    let characters = 0
    for (const line of lines) {
      lineNumber++
      characters += line.length + 1
      if (line.trim() === '') continue
      const entry = parseLine(line)
      if (entry === OTHER_MESSAGE) continue
      if (typeof entry === 'string') {
        const reason = line.includes('\0') ? 'not UTF-8 text' : entry
        if (counts.unreadable++ < UNREADABLE_SHOWN) firstUnreadable.push({ line: lineNumber, reason })
        continue
      }
      counts.requests++
      if (entry.unixMs < lastMs) counts.outOfOrder++
      firstMs = Math.min(firstMs, entry.unixMs)
      lastMs = Math.max(lastMs, entry.unixMs)
      order.add(entry.unixMs, line)
    }
    await order.makeRoom(characters)
    progress(lineNumber, undefined)
  }
  if (counts.requests === 0) {
    const [first] = firstUnreadable
    const problem = first
      ? `no line is a request (line ${first.line}: ${first.reason})`
      : lineNumber > 1
        ? 'no line is a request'
        : 'it is empty'
    throw new FileError(logName(path), `${problem}; expected an access log in common, combined or JSON lines format`)
  }
  return { ...counts, from: new Date(firstMs).toISOString(), to: new Date(lastMs).toISOString(), firstUnreadable }
}

async function play(policy: Policy, order: TimeOrder, log: LogSummary, options: ReplayOptions): Promise<ReplayReport> {
  const { against, top, byUser, progress } = options
  const clock = new VirtualClock(Date.parse(log.from))
  const trial = new Trial(policy, clock, byUser)
  const older = against && new Trial(against, clock, byUser)
  const coverage = new Coverage(policy)
  const comparison = new Comparison()
  let played = 0
  for await (const batch of order.sorted()) {
    for (const { unixMs, line } of batch) {
      const entry = parseLine(line) as Entry
      clock.advance(unixMs - clock.unixMs())
      const request = await trial.classify(entry)
      const earlier = await older?.classify(entry)
      const [before, after] = comparison.pair(earlier, request)
      trial.decide(request, entry, after)
      if (earlier) older?.decide(earlier, entry, before)
      if (request.kind === 'classified') coverage.add(entry, request)
    }
    played += batch.length
    progress(played, log.requests)
  }
  const spanMs = clock.nowMs()
  // Requests that are still waiting get their answers.
  clock.advance(LONGEST_WAIT_MS)
  const outcomes = trial.outcomes(top)
  const unexercised = gapsOf({ policy, coverage, limits: outcomes.limits, spanMs, byUser })
  return { log, ...outcomes, unexercised, ...(older && { against: comparison.changes(older.outcomes(0), top) }) }
}
