import type { Profile } from './profile.ts'

/** An endpoint is dead once this many calls in a row have been given up on. */
export const DEAD_STREAK = 8
const PROBE_MS = 100
const FORGIVEN_MS = 10_000

/**
 * Lets only a trickle through to endpoints that answer nothing. While other endpoints do answer, a hang cannot be told
 * from a queue longer than any client waits. The trickle costs nothing in the first case, and cures the second.
 */
export class DeadEndpoints {
  #lostMs = -Infinity
  #revivedMs = -Infinity
  #probedMs = -Infinity

  /** Whether any endpoint may be dead. It spares healthy traffic the look-up. */
  get any(): boolean {
    return this.#lostMs > this.#revivedMs
  }

  lost(profile: Profile, nowMs: number): void {
    profile.lostMs = nowMs
    if (++profile.lostStreak >= DEAD_STREAK) this.#lostMs = nowMs
  }

  /** Endpoints mostly die of one cause, so one that answers again gives all another chance. */
  answered(profile: Profile, nowMs: number): void {
    if (profile.lostStreak >= DEAD_STREAK) this.#revivedMs = nowMs
    profile.lostStreak = 0
  }

  refuses({ lostStreak, lostMs }: Profile, nowMs: number): boolean {
    if (lostStreak < DEAD_STREAK || lostMs <= this.#revivedMs || nowMs - lostMs > FORGIVEN_MS) return false
    if (nowMs - this.#probedMs < PROBE_MS) return true
    this.#probedMs = nowMs
    return false
  }
}
