import { pooledVariance } from './baseline.ts'
import type { Batch } from './batch.ts'
import type { Lesson, Reading } from './plan.ts'
import type { Profile } from './profile.ts'

/** An endpoint is compared once this share of its calls during the cut has been answered. */
const COMPARABLE_SHARE = 0.5
/** Stragglers are waited for this many mean latencies. */
const PATIENCE_LATENCIES = 2

/** One gateway's calls from before and during a trial's cut. */
export class TrialSamples {
  readonly before = new Map<Profile, Batch>()
  readonly during = new Map<Profile, Batch>()
  /** When the last call of the second sample was sent. */
  closedMs = Infinity

  compareInto(reading: Reading, nowMs: number): void {
    let outstanding = 0
    let ended = 0
    let endedMs = 0
    for (const [profile, during] of this.during) {
      outstanding += during.outstanding
      endedMs += during.endedMs * (during.answered + during.lost)
      ended += during.answered + during.lost

      const before = this.before.get(profile)
      if (before && !profile.broken) {
        reading.trialRejected += during.rejected
        reading.trialExpectedRejected += during.sent * before.rejectedShare
      }
      if (during.answeredShare < COMPARABLE_SHARE) continue
      const second = during.latencies(nowMs)
      if (profile.baseline.count > 0) {
        reading.trialCount += second.count
        reading.trialBelowBaseline += second.count * (profile.baseline.meanLog - second.meanLog)
      }
      if (!before || before.answered + before.lost === 0) continue
      const first = before.latencies(nowMs)
      const weight = (first.count * second.count) / (first.count + second.count)
      reading.trialWeight += weight
      reading.trialFall += weight * (first.meanLog - second.meanLog)
      reading.trialVariance += weight * pooledVariance(first, second)
    }
    const waitedEnough = ended > 0 && nowMs - this.closedMs > (PATIENCE_LATENCIES * endedMs) / ended
    reading.trialPending = outstanding === 0 || waitedEnough ? 0 : 1
  }

  teach(lesson: Lesson): void {
    for (const [profile, batch] of this.before) {
      const during = this.during.get(profile) ?? batch
      if (lesson === 'faulty')
        profile.baseline.rejectedShare = (batch.rejected + during.rejected) / (batch.sent + during.sent)
      profile.study(batch, lesson === 'slower' ? 'slower' : 'suspect')
    }
    const unqueued = lesson === 'unqueued' || lesson === 'slower'
    const evidence = lesson === 'faster' ? lesson : unqueued ? 'unqueued' : 'suspect'
    for (const [profile, batch] of this.during) profile.study(batch, evidence)
  }
}
