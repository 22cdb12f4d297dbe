import { isDeepStrictEqual } from 'node:util'
import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import type { Place } from '../quota/state/place.ts'
import type { Shedding } from '../shedding/shedding.ts'
import { QuotaBackend } from './quota-backend.ts'
import { QuotaState } from './quota-state.ts'

/** How long a replaced store stays open for the requests that were charged to it. */
const RETIREMENT_MS = 60_000

/** Moves the counting of quotas to the state file and the Redis that each policy names. */
export class Quotas {
  backend: QuotaBackend
  readonly #state: QuotaState
  readonly #tools: { clock: Clock; log: Log }
  readonly #retiring = new Set<QuotaBackend>()

  constructor({ redis }: Policy, statePlace: Place | undefined, tools: { clock: Clock; log: Log }) {
    this.#tools = tools
    this.#state = new QuotaState(statePlace, tools)
    this.backend = new QuotaBackend(redis, this.#state, tools)
  }

  async open(policy: Policy): Promise<void> {
    await this.#state.follow(policy)
    await this.backend.waitForRedis()
  }

  async follow(policy: Policy, shedding: Shedding): Promise<void> {
    const old = this.backend
    await this.#state.follow(policy)
    if (isDeepStrictEqual(policy.redis, old.settings)) return
    const next = new QuotaBackend(policy.redis, this.#state, this.#tools)
    await next.waitForRedis()
    await old.retire()
    next.joinFleet(shedding)
    this.backend = next
    this.#retiring.add(old)
    this.#tools.clock.after(RETIREMENT_MS, () => this.#retiring.delete(old) && old.close())
  }

  async close(): Promise<void> {
    const backends = [this.backend, ...this.#retiring]
    this.#retiring.clear()
    await Promise.all(backends.map((backend) => backend.close()))
    await this.#state.close()
  }
}
