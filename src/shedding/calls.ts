import { Rate, smoothing } from './average.ts'
import { type Batch, logLatency } from './batch.ts'
import { DEAD_STREAK } from './dead-endpoints.ts'
import type { Profile } from './profile.ts'

/** No call is late before this, however fast its endpoint: shorter pauses are routine. */
const MIN_LATE_MS = 40
/** An answer within this many unloaded latencies is prompt. About three quarters are, when nothing queues. */
const PROMPT_LATENCIES = 1.25
/** "Recent" is one latency, but long enough for several ticks. */
const MIN_RECENT_MS = 300

/** A request on its way to the upstream. */
export interface Call {
  readonly profile: Profile
  readonly batch: Batch
  readonly sentMs: number
  readonly rank: number
}

/**
 * Why a slot came free without an answer. `stuck`: later calls left the call so far behind that it is not in a queue.
 * `passed`: it was cancelled, and the upstream has since answered a later call. `expired`: we stopped waiting for that.
 */
export type Freed = 'stuck' | 'passed' | 'expired'

/** The calls that hold slots. Most upstreams finish a cancelled call, so it lingers until the upstream has got to it. */
export class Calls {
  /** Calls that are no sign of a queue, mostly because they are not yet late, as of the last scan. */
  young = 0
  /** Counts that fade within about a latency. */
  recentAnswered = 0
  recentLost = 0
  /** The unloaded latencies of recent prompt answers. */
  readonly promptWork = new Rate()
  /** When a call was last sent or answered. */
  movedMs = 0
  readonly #running = new Set<Call>()
  readonly #stuck = new Set<Call>()
  /** Cancelled calls, each with the latest time at which its slot comes free. */
  readonly #lingering = new Map<Call, number>()
  /** When the newest call to have been answered was sent. */
  #overtakerSentMs = -Infinity
  readonly #onFreed: (call: Call, why: Freed, nowMs: number) => void

  constructor(onFreed: (call: Call, why: Freed, nowMs: number) => void) {
    this.#onFreed = onFreed
  }

  get stuck(): number {
    return this.#stuck.size
  }

  begin(call: Call): void {
    this.#running.add(call)
    this.movedMs = call.sentMs
  }

  /** Returns whether the call still held its slot. */
  end(call: Call): boolean {
    if (this.#running.delete(call)) return true
    this.#stuck.delete(call)
    return false
  }

  linger(call: Call, untilMs: number): void {
    this.#lingering.set(call, untilMs)
  }

  answered({ profile, sentMs }: Call, nowMs: number): void {
    const prompt = nowMs - sentMs <= PROMPT_LATENCIES * profile.unloadedMs
    if (prompt) this.promptWork.add(profile.unloadedMs)
    profile.countPromptness(prompt || profile.unloadedMs === 0, sentMs)
    this.#overtakerSentMs = Math.max(this.#overtakerSentMs, sentMs)
    this.recentAnswered++
    this.movedMs = nowMs
    if (this.#lingering.size === 0) return
    for (const [call, untilMs] of this.#lingering) if (!this.#stopLingering(call, untilMs, nowMs)) break
  }

  /** `ownDelayMs` is how much of a call's age the gateway itself may have caused. */
  scan(nowMs: number, elapsedMs: number, latencyMs: number, ownDelayMs: number): void {
    const kept = 1 - smoothing(elapsedMs, Math.max(MIN_RECENT_MS, latencyMs))
    this.promptWork.close(elapsedMs, 1 - kept)
    this.recentAnswered *= kept
    this.recentLost *= kept
    this.young = 0
    for (const [call, untilMs] of this.#lingering) this.#stopLingering(call, untilMs, nowMs)
    for (const call of this.#running) {
      const { profile, sentMs } = call
      if (profile.unloadedMs === 0) this.young += profile.lostStreak < DEAD_STREAK ? 1 : 0
      else if (nowMs - sentMs <= Math.max(profile.unloadedMs, MIN_LATE_MS) + ownDelayMs) this.young++
      else if (isFarBehind(profile, this.#overtakerSentMs - sentMs)) {
        this.#running.delete(call)
        this.#stuck.add(call)
        this.#onFreed(call, 'stuck', nowMs)
      } else if (this.#overtakerSentMs > sentMs && profile.answeredMs < sentMs + profile.unloadedMs / 2) {
        // Its endpoint has gone silent while others answer later calls. That is a hang, not a queue.
        this.young++
      } else if (profile.hasPromptlyPassed(sentMs)) this.young++
    }
  }

  #stopLingering(call: Call, untilMs: number, nowMs: number): boolean {
    const passed = call.sentMs < this.#overtakerSentMs && nowMs >= call.sentMs + call.profile.unloadedMs
    if (!passed && nowMs < untilMs) return false
    this.#lingering.delete(call)
    this.#onFreed(call, passed ? 'passed' : 'expired', nowMs)
    return true
  }
}

/** Whether a gap is far out in the tail of what the endpoint has lately taken. */
function isFarBehind({ recentLog, baseline, lostStreak }: Profile, gapMs: number): boolean {
  if (lostStreak >= DEAD_STREAK) return gapMs > 0
  if (gapMs < 2 * MIN_LATE_MS) return false
  return logLatency(gapMs) > Math.max(recentLog, baseline.meanLog) + 1 + 2 * Math.sqrt(baseline.varianceLog)
}
