import type { Outcome, Permit, Shed } from '../work.ts'
import type { Call, Route } from './route.ts'

/** Keeps the counts that permits change. */
export interface SlotKeeper {
  nowMs(): number
  /** The call no longer counts against its bottleneck's limit. */
  freeSlot(call: SlotPermit): void
  /** It no longer counts against the policy's maximum either. */
  finish(call: SlotPermit): void
  /** Returns whether the call keeps its slot for now. The keeper then finishes it later. */
  linger(call: SlotPermit, outcome: Outcome, nowMs: number): boolean
}

/** One admitted request, from its slot until its end. */
export class SlotPermit implements Permit, Call {
  readonly kind = 'permit'
  wouldShed: Shed | undefined
  readonly route: Route
  readonly standing: number
  readonly level: number
  readonly sentMs: number
  readonly stampMs: number
  /** How long it waited for its slot. */
  waitedMs = 0
  readonly #keeper: SlotKeeper
  #firstByteMs: number | undefined
  #released = false
  /** What is still to be counted once it gives up its slot. */
  #ending: { outcome: Outcome; latencyMs: number } | undefined

  constructor(keeper: SlotKeeper, route: Route, { standing, level, sentMs, stampMs }: Call) {
    this.#keeper = keeper
    this.route = route
    this.standing = standing
    this.level = level
    this.sentMs = sentMs
    this.stampMs = stampMs
  }

  firstByte(): void {
    if (this.#released || this.#firstByteMs !== undefined) return
    this.#firstByteMs = this.#keeper.nowMs()
    this.route.countEnded(this, 'answered', this.#firstByteMs - this.sentMs)
    this.#keeper.freeSlot(this)
  }

  park(): void {
    this.#keeper.freeSlot(this)
  }

  release(outcome: Outcome): void {
    if (this.#released) return
    this.#released = true
    const { route } = this
    const nowMs = this.#keeper.nowMs()
    const latencyMs = nowMs - this.sentMs
    if (this.#firstByteMs !== undefined)
      route.streamMs += (route.streamMs > 0 ? 0.1 : 1) * (nowMs - this.#firstByteMs - route.streamMs)
    // A client that spent most of its patience waiting for the slot says nothing of the service. While the call keeps
    // its slot, a probe must not take it for a slow one.
    else if (outcome === 'abandoned' && this.waitedMs > latencyMs) route.countEnded(this, 'unmeasured', latencyMs)
    else this.#ending = { outcome, latencyMs }
    if (!this.#keeper.linger(this, outcome, nowMs)) this.finish()
  }

  /** Ends a call that has been released. */
  finish(): void {
    if (this.#ending) this.route.countEnded(this, this.#ending.outcome, this.#ending.latencyMs)
    this.#keeper.finish(this)
  }
}
