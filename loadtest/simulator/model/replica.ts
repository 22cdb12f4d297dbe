import type { Clock, Random } from '../../../src/clock.ts'
import type { PoolSettings, ReplicaSettings } from '../scenario.ts'
import type { Job, Pool } from './pool.ts'
import { QueuedPool } from './queued-pool.ts'
import { SharedCores } from './shared-cores.ts'

const CACHE_MS = 2

export interface AnswerListener {
  /** Only a streamed answer has a first byte before its end. */
  firstByte(): void
  answered(status: number): void
  /** The replica went down during the call. */
  broken(): void
}

interface Call {
  readonly route: string
  readonly listener: AnswerListener
  job?: Job
}

export function createPool(settings: PoolSettings, clock: Clock, random: Random): Pool {
  return new (settings.discipline === 'shared-cores' ? SharedCores : QueuedPool)(settings, clock, random)
}

/** One process of the service: what it answers without a worker, and its pool for the rest. */
export class Replica {
  #settings: ReplicaSettings
  readonly #pool: Pool
  readonly #dependencyOf: (route: string) => Pool | undefined
  readonly #open = new Set<Call>()
  #idleConnections = 0
  #acceptedAtMs = 0
  readonly #clock: Clock
  readonly #random: Random

  constructor(
    settings: ReplicaSettings,
    dependencyOf: (route: string) => Pool | undefined,
    clock: Clock,
    random: Random,
  ) {
    this.#settings = settings
    this.#pool = createPool(settings, clock, random)
    this.#dependencyOf = dependencyOf
    this.#clock = clock
    this.#random = random
  }

  get present(): number {
    return this.#pool.present
  }

  get down(): boolean {
    return this.#settings.down ?? false
  }

  change(settings: Partial<ReplicaSettings>): void {
    this.#settings = { ...this.#settings, ...settings }
    this.#pool.change(settings)
    if (!this.down) return
    for (const call of this.#open) {
      this.#open.delete(call)
      if (call.job) this.#pool.withdraw(call.job)
      call.listener.broken()
    }
  }

  /** The listener may hear before this returns. Call the result if the client leaves. */
  call(route: string, listener: AnswerListener): () => void {
    const call: Call = { route, listener }
    this.#open.add(call)
    this.#accept(call)
    return (): void => {
      if (call.job?.started) this.#pool.withdraw(call.job)
    }
  }

  #accept(call: Call): void {
    const { acceptMs } = this.#settings
    if (acceptMs && this.#idleConnections === 0) {
      const nowMs = this.#clock.nowMs()
      this.#acceptedAtMs = Math.max(this.#acceptedAtMs, nowMs) + acceptMs
      this.#clock.after(this.#acceptedAtMs - nowMs, (): void => this.#receive(call))
    } else {
      if (acceptMs) this.#idleConnections--
      this.#receive(call)
    }
  }

  #receive(call: Call): void {
    const { route } = call
    const { workers, backlog = Infinity, failing, faulty, cached, pollMs, serviceMs } = this.#settings
    const meanWaitMs = pollMs?.[route]
    if (this.#happens(failing)) this.#answer(call, 500)
    else if (serviceMs[route] === Infinity || meanWaitMs === Infinity) return
    else if (meanWaitMs !== undefined) this.#answerAfter(call, 2 * meanWaitMs * this.#random())
    else if (this.#happens(cached?.[route])) this.#answerAfter(call, CACHE_MS)
    else if (this.present >= workers + backlog || this.#happens(faulty?.[route])) this.#answer(call, 503)
    else this.#work(call)
  }

  #work(call: Call): void {
    const { route } = call
    const prefillMs = this.#settings.prefillMs?.[route]
    const worked = (release: () => void): void => {
      const finish = (releaseDependency?: () => void): void => {
        releaseDependency?.()
        release()
        this.#answer(call, this.#settings.statuses?.[route] ?? 200)
      }
      const dependency = this.#dependencyOf(route)
      if (dependency) dependency.submit({ route, worked: finish })
      else finish()
    }
    const started = (): void => {
      this.#clock.after(prefillMs ?? 0, (): void => {
        if (this.#open.has(call)) call.listener.firstByte()
      })
    }
    call.job = prefillMs === undefined ? { route, worked } : { route, worked, started, extraMs: prefillMs }
    this.#pool.submit(call.job)
  }

  #answerAfter(call: Call, delayMs: number): void {
    this.#clock.after(delayMs, (): void => this.#answer(call, 200))
  }

  #answer(call: Call, status: number): void {
    if (!this.#open.delete(call)) return
    this.#idleConnections++
    call.listener.answered(status)
  }

  #happens(share: number | undefined): boolean {
    return share !== undefined && this.#random() < share
  }
}
