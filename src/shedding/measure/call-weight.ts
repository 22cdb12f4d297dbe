import { BASELINE, CALL_WEIGHT, STANDARD_ERRORS } from '../tuning.ts'
import { spreadOf } from './sample.ts'

interface Answer {
  readonly heavy: boolean
  readonly latencyMs: number
}

/**
 * Heavy callers wait longest, so a cut leaves their calls out. If those are also the costly ones, as a large tenant's
 * are, latency falls with the cut although nothing queued. So such a call is measured as several of a light caller's.
 */
export class CallWeight {
  /** Fading sums over pairs of answers that came one after the other, and so met the same queue. */
  #heavyMs = 0
  readonly #light = { answered: 0, answeredMs: 0, squaredMs: 0 }
  /** Of each pair's difference as a share of its sum, which one very slow call cannot sway, and of its square. */
  #gaps = 0
  #squaredGaps = 0
  #unpaired: Answer | undefined

  /** Takes one route's next answer, and returns how many calls it counts as. `level` is that of its caller's usage. */
  count(level: number, latencyMs: number, unloadedMs: number): number {
    const heavy = level >= CALL_WEIGHT.heavyLevel
    const other = this.#unpaired
    const pairs = other !== undefined && other.heavy !== heavy
    this.#unpaired = pairs ? undefined : { heavy, latencyMs }
    if (pairs) this.#compare(heavy ? latencyMs : other.latencyMs, heavy ? other.latencyMs : latencyMs)
    const shown = this.#gaps > STANDARD_ERRORS * Math.sqrt(this.#squaredGaps)
    if (!heavy || !shown) return 1
    const { answered, answeredMs } = this.#light
    // Cache hits pass any queue, so they are no measure of a call that meets it.
    if (this.#heavyMs > CALL_WEIGHT.max * answeredMs || spreadOf(this.#light) > BASELINE.tailSpread) return 1
    // A baseline above the light calls' latency already holds part of the cost.
    return Math.max(1, Math.round(this.#heavyMs / Math.max(answeredMs, answered * unloadedMs)))
  }

  #compare(heavyMs: number, lightMs: number): void {
    const kept = 1 - 1 / CALL_WEIGHT.pairs
    const gap = (heavyMs - lightMs) / (heavyMs + lightMs) || 0
    this.#heavyMs = kept * this.#heavyMs + heavyMs
    const light = this.#light
    light.answered = kept * light.answered + 1
    light.answeredMs = kept * light.answeredMs + lightMs
    light.squaredMs = kept * light.squaredMs + lightMs ** 2
    this.#gaps = kept * this.#gaps + gap
    this.#squaredGaps = kept ** 2 * this.#squaredGaps + gap ** 2
  }
}
