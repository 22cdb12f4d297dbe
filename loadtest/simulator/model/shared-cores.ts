import TinyQueue from 'tinyqueue'
import type { Clock, Random, Timer } from '../../../src/clock.ts'
import type { PoolSettings } from '../scenario.ts'
import { drawWorkMs, type Job, type Pool } from './pool.ts'

interface Thread {
  readonly job: Job
  /** The pool's progress at which its work is done. */
  readonly doneAtMs: number
}

/** A thread for each call: nothing queues, and all calls slow down together. */
export class SharedCores implements Pool {
  #settings: PoolSettings
  readonly #threads = new TinyQueue<Thread>([], (a, b): number => a.doneAtMs - b.doneAtMs)
  /** The work that a thread would have got done, had it run from the start. */
  #progressMs = 0
  #updatedMs = 0
  #timer: Timer | undefined
  readonly #clock: Clock
  readonly #random: Random

  constructor(settings: PoolSettings, clock: Clock, random: Random) {
    this.#settings = settings
    this.#clock = clock
    this.#random = random
  }

  get present(): number {
    return this.#threads.length
  }

  submit(job: Job): void {
    this.#update()
    const workMs = drawWorkMs(this.#settings, job, this.present + 1, this.present + 1, this.#random)
    this.#threads.push({ job, doneAtMs: this.#progressMs + workMs })
    this.#schedule()
    job.started?.()
  }

  /** Every job has started. */
  withdraw(): void {}

  change(settings: Partial<PoolSettings>): void {
    this.#update()
    this.#settings = { ...this.#settings, ...settings }
    this.#schedule()
  }

  get #speed(): number {
    return this.#settings.frozen ? 0 : Math.min(1, this.#settings.workers / this.present)
  }

  #update(): void {
    const nowMs = this.#clock.nowMs()
    this.#progressMs += (nowMs - this.#updatedMs) * this.#speed
    this.#updatedMs = nowMs
  }

  #schedule(): void {
    this.#timer?.cancel()
    const next = this.#threads.peek()
    if (!next || this.#speed === 0) return
    this.#timer = this.#clock.after((next.doneAtMs - this.#progressMs) / this.#speed, (): void => {
      this.#update()
      this.#threads.pop()
      this.#schedule()
      next.job.worked((): void => {})
    })
  }
}
