import autocannon from 'autocannon'
import pidusage from 'pidusage'
import type { Call } from '../load/clients.ts'
import type { Contender } from './contenders.ts'
import { Statuses } from './statuses.ts'
import { textOf } from './workload.ts'

export const CONNECTIONS = 64
const WARM_UP_BATCH = 2000

export interface Round {
  readonly rps: number
  /** CPU time a request, in all threads, user and system. */
  readonly gatewayUs: number
  readonly redisUs: number
  readonly redisCalls: number
  /** The share of a core that the gateway used. Well under 1, something else set the throughput. */
  readonly busy: number
  readonly residentMb: number
}

interface Sent {
  readonly count: number
  readonly elapsedMs: number
}

interface Usage {
  readonly gatewayMs: number
  readonly redisMs: number
  readonly redisCalls: number
  readonly residentMb: number
}

/** Drives one contender as fast as it answers. */
export class Driver {
  readonly contender: Contender
  calls: (index: number) => Call
  #sent = 0
  #lastRps = 0

  constructor(contender: Contender, calls: (index: number) => Call) {
    this.contender = contender
    this.calls = calls
  }

  /** A count and not a duration, so that no request is cut off or goes uncounted. */
  async send(count: number, connections = CONNECTIONS): Promise<{ statuses: Statuses; elapsedMs: number }> {
    const statuses = new Statuses()
    let startMs = 0
    let endMs = 0
    const getRequestBuffer = (): string => {
      startMs ||= performance.now()
      return textOf(this.calls(this.#sent++))
    }
    const setupClient = (client: autocannon.Client): void => {
      // `setupRequest` would do, but costs the load generator as much as a refusal costs the gateway.
      Object.assign(client, { getRequestBuffer }).on('response', (status): void => {
        statuses.add(status)
        endMs = performance.now()
      })
    }
    const options = { amount: count, connections: Math.min(connections, count), sampleInt: 20, setupClient }
    await autocannon({ url: this.contender.url, ...options })
    return { statuses, elapsedMs: endMs - startMs }
  }

  /** Lets the JIT settle, and learns how many requests fill a round. */
  async warmUp(seconds: number): Promise<void> {
    for (let spentMs = 0; spentMs < seconds * 1000; ) {
      const count = Math.max(WARM_UP_BATCH, Math.round(this.#lastRps))
      const { elapsedMs } = await this.send(count)
      if (elapsedMs <= 0) throw new Error(`${this.contender.label} does not answer`)
      this.#lastRps = (1000 * count) / elapsedMs
      spentMs += elapsedMs
    }
  }

  async round(seconds: number, status: number): Promise<Round> {
    const round = await this.measure(Math.ceil(this.#lastRps * seconds), status)
    this.#lastRps = round.rps
    return round
  }

  measure(count: number, status: number, connections = CONNECTIONS): Promise<Round> {
    return this.costOf(async (): Promise<Sent> => {
      const { statuses, elapsedMs } = await this.send(count, connections)
      statuses.verify(this.contender.label, status, count)
      return { count, elapsedMs }
    })
  }

  async costOf<Result extends Sent>(load: () => Promise<Result>): Promise<Round & Result> {
    const before = await this.#usage()
    const result = await load()
    const after = await this.#usage()
    const { count, elapsedMs } = result
    return {
      ...result,
      rps: (1000 * count) / elapsedMs,
      gatewayUs: (1000 * (after.gatewayMs - before.gatewayMs)) / count,
      redisUs: (1000 * (after.redisMs - before.redisMs)) / count,
      redisCalls: (after.redisCalls - before.redisCalls) / count,
      busy: (after.gatewayMs - before.gatewayMs) / elapsedMs,
      residentMb: after.residentMb,
    }
  }

  async #usage(): Promise<Usage> {
    const { gateway, redis } = this.contender
    const [{ ctime, memory }, { cpuMs, scriptCalls }] = await Promise.all([pidusage(gateway.pid), redis.usage()])
    return { gatewayMs: ctime, residentMb: memory / 1e6, redisMs: cpuMs, redisCalls: scriptCalls }
  }
}
