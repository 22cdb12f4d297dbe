import { smoothing } from './average.ts'
import { type Batch, logLatency } from './batch.ts'
import type { Profile } from './profile.ts'

/** No call is late before this, however fast its endpoint: shorter pauses are routine. */
const MIN_LATE_MS = 40
/** An endpoint with no baseline loses the benefit of the doubt after this many calls in a row are given up on. */
const UNANSWERED_STREAK = 8

/** A request on its way to the upstream. */
export interface Call {
  readonly profile: Profile
  readonly batch: Batch
  readonly sentMs: number
  readonly rank: number
}

/** The calls that hold slots, and the two kinds that need watching: stuck ones and lost ones. */
export class Calls {
  /** Calls not yet older than their unloaded latency, as of the last scan. */
  young = 0
  /** Counts that fade within about a latency. */
  recentAnswered = 0
  recentLost = 0
  readonly #running = new Set<Call>()
  /** Calls that later ones have left so far behind that they are not in a queue. They hold no slot. */
  readonly #stuck = new Set<Call>()
  /** Calls that were given up on and keep their slot, and until when. */
  readonly #lost = new Map<Call, number>()
  /** When the newest call to have been answered was sent. */
  #overtakerSentMs = -Infinity

  get stuck(): number {
    return this.#stuck.size
  }

  get lost(): number {
    return this.#lost.size
  }

  begin(call: Call): void {
    this.#running.add(call)
  }

  /** Returns whether the call still held its slot. */
  end(call: Call): boolean {
    if (this.#running.delete(call)) return true
    this.#stuck.delete(call)
    return false
  }

  answered({ sentMs }: Call): void {
    this.#overtakerSentMs = Math.max(this.#overtakerSentMs, sentMs)
    this.recentAnswered++
  }

  /** Keeps a call's slot until a later call is answered, which shows that the upstream has got to it. */
  lose(call: Call, untilMs: number): void {
    this.#lost.set(call, untilMs)
    this.recentLost++
  }

  /** Returns the calls whose slots are now free. */
  scan(nowMs: number, elapsedMs: number, latencyMs: number): { stuck: Call[]; expired: Call[] } {
    const kept = 1 - smoothing(elapsedMs, Math.max(300, latencyMs))
    this.recentAnswered *= kept
    this.recentLost *= kept
    this.young = 0
    const stuck: Call[] = []
    for (const call of this.#running) {
      const { profile, sentMs } = call
      if (profile.unloadedMs === 0) this.young += profile.lostStreak < UNANSWERED_STREAK ? 1 : 0
      else if (nowMs - sentMs <= Math.max(profile.unloadedMs, MIN_LATE_MS)) this.young++
      else if (isFarBehind(profile, this.#overtakerSentMs - sentMs)) stuck.push(call)
    }
    for (const call of stuck) {
      this.#running.delete(call)
      this.#stuck.add(call)
    }
    const expired: Call[] = []
    for (const [call, untilMs] of this.#lost)
      if (nowMs >= untilMs || call.sentMs < this.#overtakerSentMs) expired.push(call)
    for (const call of expired) this.#lost.delete(call)
    return { stuck, expired }
  }
}

/** Whether a gap is far out in the tail of what the endpoint has lately taken. */
function isFarBehind({ recentLog, baseline }: Profile, gapMs: number): boolean {
  if (gapMs < 2 * MIN_LATE_MS) return false
  return logLatency(gapMs) > Math.max(recentLog, baseline.meanLog) + 1 + 2 * Math.sqrt(baseline.varianceLog)
}
