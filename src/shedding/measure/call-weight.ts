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
  count(level: number, latencyMs: number): number {
    const heavy = level >= CALL_WEIGHT.heavyLevel
    const other = this.#unpaired
    const pairs = other !== undefined && other.heavy !== heavy
    this.#unpaired = pairs ? undefined : { heavy, latencyMs }
    if (pairs) this.#compare(heavy ? latencyMs : other.latencyMs, heavy ? other.latencyMs : latencyMs)
    const shown = this.#gaps > STANDARD_ERRORS * Math.sqrt(this.#squaredGaps)
    if (!heavy || !shown) return 1
    const calls = Math.round(this.#heavyMs / this.#light.answeredMs)
    // Cache hits pass any queue, so they are no measure of a call that meets it.
    return calls > CALL_WEIGHT.max || spreadOf(this.#light) > BASELINE.tailSpread ? 1 : Math.max(1, calls)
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
