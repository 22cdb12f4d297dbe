import { createHash, randomUUID } from 'node:crypto'
import { type Dispatcher, Pool } from 'undici'
import { every, systemClock, type Timer } from '../../clock.ts'
import { KeyPacker, KeyTable } from '../../policy/keys/table.ts'
import type { ApiKeySource, Policy, Tier } from '../../policy/model.ts'

const KEY_HEADER = 'x-demo-load-key'
const CALLER = 'load-generator'
const TICK_MS = 10
/** After a stall, at most this much missed load is made up for. */
const MAX_CATCH_UP_MS = 100
const MAX_IN_FLIGHT = 500
/** A demo that was left running goes quiet. */
const MAX_RUN_MS = 15 * 60_000

/**
 * Spillway tells routes apart by comparing their latency with what it was before an overload. A real shop has such a
 * past. The demo gives itself one: all load includes some searches, and begins with a spell that the shop can take.
 */
export const USUAL_SEARCH_RPS = 20
export const CALM_START = { ms: 2000, maxRps: 120 }

interface Call extends Pick<Dispatcher.RequestOptions, 'method' | 'path'> {
  /** Clients give up, as real ones do. Spillway sheds nothing while they can all wait. */
  readonly patienceMs: number
}

const CHECKOUT: Call = { method: 'POST', path: '/checkout', patienceMs: 5000 }
const BROWSE: Call = { method: 'GET', path: '/products/42', patienceMs: 5000 }
const RECOMMEND: Call = { method: 'GET', path: '/recommendations', patienceMs: 1000 }
const REPORT: Call = { method: 'GET', path: '/reports/sales', patienceMs: 1000 }
const SEARCH: Call = { method: 'GET', path: '/search?q=shoes', patienceMs: 1000 }
/** A tenth critical, and three tenths in each other class. */
export const MIX = [CHECKOUT, BROWSE, RECOMMEND, REPORT, BROWSE, RECOMMEND, REPORT, BROWSE, RECOMMEND, REPORT]

/** Open-loop load on the demo's own gateway: it sends at its rate however slowly the answers come. */
export class LoadGenerator {
  readonly #key = randomUUID()
  #gateway: Pool | undefined
  #ticker: Timer | undefined
  /** The policy can be edited to name a real service, which must get none of this load. */
  #reachesOnlyShop = false
  #rps = 0
  #searchRps = 0
  #calmUntilMs = 0
  #inFlight = 0

  get rps(): number {
    return this.#rps
  }

  get searchRps(): number {
    return this.#searchRps
  }

  /** Adds a caller for this generator, in a tier that no limit knows, so that only shedding can refuse it. */
  admitTo(policy: Policy, shopUrl: string): Policy {
    this.#reachesOnlyShop = [...policy.upstreams.values()].every(({ urls }): boolean => urls.join() === shopUrl)
    const tier: Tier = { name: CALLER, maxPriority: 'critical', trustPriority: false, line: undefined }
    const source: ApiKeySource = {
      kind: 'apiKey',
      name: 'demo',
      line: 0,
      header: KEY_HEADER,
      keys: new KeyTable(
        new KeyPacker().add(createHash('sha256').update(this.#key).digest('hex'), { id: CALLER, tier: CALLER }).pack(),
      ),
      origin: undefined,
    }
    return { ...policy, tiers: new Map([...policy.tiers, [CALLER, tier]]), callers: [...policy.callers, source] }
  }

  aimAt(gatewayUrl: string): void {
    this.#gateway = new Pool(gatewayUrl)
  }

  /** Searches come on top of the mix, since they use none of its workers. `searchRps` replaces the usual few. */
  setRate(rps: number, searchRps = 0): void {
    this.#ticker?.cancel()
    let lastMs = systemClock.nowMs()
    if (this.#rps + this.#searchRps === 0) this.#calmUntilMs = lastMs + CALM_START.ms
    this.#rps = rps
    this.#searchRps = searchRps
    if (rps + searchRps === 0) return
    const endMs = lastMs + MAX_RUN_MS
    let due = 0
    this.#ticker = every(systemClock, TICK_MS, (): void => {
      const nowMs = systemClock.nowMs()
      const isCalm = nowMs < this.#calmUntilMs
      const searches = isCalm ? USUAL_SEARCH_RPS : Math.max(USUAL_SEARCH_RPS, searchRps)
      const totalRps = searches + (isCalm ? Math.min(CALM_START.maxRps, rps) : rps)
      due += (totalRps * Math.min(MAX_CATCH_UP_MS, nowMs - lastMs)) / 1000
      lastMs = nowMs
      for (; due >= 1; due--) {
        const mixed = MIX[Math.floor(Math.random() * MIX.length)] as Call
        void this.#send(Math.random() * totalRps < searches ? SEARCH : mixed)
      }
      if (nowMs > endMs) this.setRate(0)
    })
  }

  async close(): Promise<void> {
    this.setRate(0)
    await this.#gateway?.destroy()
  }

  async #send({ patienceMs, ...call }: Call): Promise<void> {
    if (!this.#gateway || !this.#reachesOnlyShop || this.#inFlight >= MAX_IN_FLIGHT) return
    const client = new AbortController()
    const patience = systemClock.after(patienceMs, (): void => client.abort())
    this.#inFlight++
    try {
      const { body } = await this.#gateway.request({
        ...call,
        headers: { [KEY_HEADER]: this.#key },
        signal: client.signal,
      })
      await body.dump()
    } catch {
      // The gateway counts what became of each request.
    } finally {
      patience.cancel()
      this.#inFlight--
    }
  }
}
