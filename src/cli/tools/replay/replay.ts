import type { Policy } from '../../../policy/model.ts'
import { VirtualClock } from '../../../virtual-clock.ts'
import { Comparison } from './comparison.ts'
import { Coverage } from './coverage.ts'
import type { Entry } from './entry.ts'
import { gapsOf } from './gaps.ts'
import { parseRecord } from './records.ts'
import type { LogSummary, ReplayReport } from './report.ts'
import { type SurveyOptions, survey } from './survey.ts'
import { TimeOrder } from './time-order.ts'
import { Trial } from './trial.ts'

const LONGEST_WAIT_MS = 86_400_000

interface ReplayOptions extends SurveyOptions {
  readonly against: Policy | undefined
  /** How many callers to rank. */
  readonly top: number
  /** Takes the log's user for the caller's id. */
  readonly byUser: boolean
}

/** Plays access logs through a policy's quotas in virtual time. It opens no connection. Throws `FileError`. */
export async function replay(policy: Policy, paths: readonly string[], options: ReplayOptions): Promise<ReplayReport> {
  const order = new TimeOrder()
  try {
    return await play(policy, order, await survey(paths, order, options), options)
  } finally {
    await order.close()
  }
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
      const entry = parseRecord(line) as Entry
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
