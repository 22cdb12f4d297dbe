import { pooledVariance } from './baseline.ts'
import type { Batch, Latencies } from './batch.ts'
import type { Lesson, Reading } from './plan.ts'
import type { Profile } from './profile.ts'

/** An endpoint is compared once this share of its calls during the cut has been answered. */
const COMPARABLE_SHARE = 0.5
/** The comparison waits until no more than this share of the work is outstanding. */
const OUTSTANDING_SHARE = 0.06

/** One gateway's calls from before and during a trial's cut. */
export class TrialSamples {
  readonly before = new Map<Profile, Batch>()
  readonly during = new Map<Profile, Batch>()

  compareInto(reading: Reading, nowMs: number): void {
    let outstandingMs = 0
    let sentMs = 0
    for (const [profile, during] of this.during) {
      const eachMs = Math.max(profile.unloadedMs, during.endedMs, 1)
      outstandingMs += during.outstanding * eachMs
      sentMs += during.sent * eachMs

      const before = this.before.get(profile)
      if (before && !profile.broken) {
        reading.trialRejected += during.rejected
        reading.trialExpectedRejected += during.sent * before.rejectedShare
      }
      if (during.answeredShare < COMPARABLE_SHARE) continue
      const seen = during.latencies(nowMs)
      if (profile.baseline.count > 0) addFall(reading, 'shift', profile.baseline, seen)
      if (before && before.answered + before.lost > 0) addFall(reading, 'trial', before.latencies(nowMs), seen)
    }
    reading.trialPending = outstandingMs > OUTSTANDING_SHARE * sentMs ? 1 : 0
  }

  teach(lesson: Lesson): void {
    for (const [profile, batch] of this.before) {
      const during = this.during.get(profile) ?? batch
      if (lesson === 'faulty')
        profile.baseline.rejectedShare = (batch.rejected + during.rejected) / (batch.sent + during.sent)
      profile.study(batch, lesson === 'slower' ? 'slower' : 'suspect')
    }
    const unqueued = lesson === 'unqueued' || lesson === 'slower'
    const evidence = lesson === 'changed' ? lesson : unqueued ? 'unqueued' : 'suspect'
    for (const [profile, batch] of this.during) profile.study(batch, evidence)
  }
}

/** Endpoints count by the time that they take, so that a busy cache cannot speak for an overloaded database. */
function addFall(reading: Reading, sums: 'trial' | 'shift', from: Latencies, to: Latencies): void {
  const pairs = (from.count * to.count) / (from.count + to.count)
  const weight = pairs * Math.exp((from.meanLog + to.meanLog) / 2)
  reading[`${sums}Weight`] += weight
  reading[`${sums}Fall`] += weight * (from.meanLog - to.meanLog)
  reading[`${sums}Variance`] += (weight * weight * pooledVariance(from, to)) / pairs
}
