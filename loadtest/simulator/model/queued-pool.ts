import type { Clock, Random } from '../../../src/clock.ts'
import type { PoolSettings } from '../scenario.ts'
import { drawWorkMs, type Job, type Pool } from './pool.ts'

/** Taken jobs are cut from the front of the queue this many at a time. */
const COMPACT_AT = 4096

/** Each worker takes one call at a time from a queue without bound. */
export class QueuedPool implements Pool {
  #settings: PoolSettings
  #queue: Job[] = []
  #oldest = 0
  #working = 0
  readonly #clock: Clock
  readonly #random: Random

  constructor(settings: PoolSettings, clock: Clock, random: Random) {
    this.#settings = settings
    this.#clock = clock
    this.#random = random
  }

  get present(): number {
    return this.#working + this.#queue.length - this.#oldest
  }

  submit(job: Job): void {
    this.#queue.push(job)
    this.#dispatch()
  }

  withdraw(job: Job): void {
    const index = this.#queue.indexOf(job, this.#oldest)
    if (index >= 0) this.#queue.splice(index, 1)
  }

  change(settings: Partial<PoolSettings>): void {
    this.#settings = { ...this.#settings, ...settings }
    this.#dispatch()
  }

  #dispatch(): void {
    const { workers, frozen, discipline, serviceMs } = this.#settings
    while (!frozen && this.#working < workers && this.#oldest < this.#queue.length) {
      const job = (discipline === 'newest-first' ? this.#queue.pop() : this.#queue[this.#oldest++]) as Job
      if (serviceMs[job.route] === Infinity) continue
      this.#working++
      const workMs = drawWorkMs(this.#settings, job, this.#working, this.present, this.#random)
      this.#clock.after(workMs, (): void => job.worked(this.#release))
      job.started?.()
    }
    if (this.#oldest > COMPACT_AT) {
      this.#queue = this.#queue.slice(this.#oldest)
      this.#oldest = 0
    }
  }

  readonly #release = (): void => {
    this.#working--
    this.#dispatch()
  }
}
