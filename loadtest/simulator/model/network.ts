import type { Clock, Random } from '../../../src/clock.ts'
import { logNormal } from './pool.ts'

/** The way to the upstream and back. */
const NETWORK_MS = 0.5
/** How long a busy machine stays about as busy. */
const SPELL_MS = 100
const SPELL_SIGMA = 1
/** Code that has just started is this many times slower, and the difference falls by a factor of e in this time. */
const COLD = 12
const WARM_UP_MS = 500

/** Carries answers back. On a busy machine that takes longer in some spells than in others, for all routes alike. */
export class Network {
  readonly #noiseMs: number
  readonly #clock: Clock
  readonly #random: Random
  #spell = { untilMs: 0, delayMs: 0 }

  constructor(noiseMs: number, clock: Clock, random: Random) {
    this.#noiseMs = noiseMs
    this.#clock = clock
    this.#random = random
  }

  deliver(news: () => void): void {
    const nowMs = this.#clock.nowMs()
    if (nowMs >= this.#spell.untilMs) {
      const meanMs = this.#noiseMs * (1 + COLD * Math.exp(-nowMs / WARM_UP_MS))
      this.#spell = { untilMs: nowMs + SPELL_MS, delayMs: logNormal(meanMs, SPELL_SIGMA, this.#random) }
    }
    this.#clock.after(NETWORK_MS + this.#spell.delayMs, news)
  }
}
