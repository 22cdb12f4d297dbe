import { z } from 'zod'
import type { RedisLink } from '../../redis/connection/link.ts'
import { SPAN_MS } from '../../telemetry/refusals/refusal-book.ts'
import type { RefusalPage } from '../../telemetry/refusals/refusal-page.ts'
import {
  type CallerRefusals,
  callerRefusals,
  type GatewayPresence,
  gatewayPresence,
  type Latencies,
  latencies,
  type RefusedCaller,
  refusedCaller,
  type SilentGateway,
} from '../../telemetry/reports.ts'

/** Keeps each call short, because it shares Redis and a connection with the quota checks. */
const RECORDS_PER_CALL = 100
const RECORDS_PER_SPAN = 10_000
/** Of a gateway's presence. It outlasts one lost heartbeat. */
const LIFETIME_MS = 25_000

type ByGateway = [live: string[], silent: [value: string, expiryUnixMs: number][]]

function parseEach<Value>(schema: z.ZodType<Value>, reply: unknown): Value[] {
  return (reply as string[]).map((text): Value => schema.parse(JSON.parse(text)))
}

/** Where one gateway posts its summaries in Redis and reads the others'. Every method rejects when Redis is away. */
export class FleetBoard {
  readonly #link: RedisLink
  readonly #gatewayId: string

  constructor(link: RedisLink, gatewayId: string) {
    this.#link = link
    this.#gatewayId = gatewayId
  }

  /** Without `measured`, the last latencies stay. */
  async announce(presence: GatewayPresence, measured: Latencies | undefined): Promise<void> {
    await this.#setPresence(LIFETIME_MS, JSON.stringify(presence), measured ? JSON.stringify(measured) : '')
  }

  async leave(): Promise<void> {
    await this.#setPresence(0, '', '')
  }

  /** Posts the page's ranking and some of its changed records. */
  async share(page: RefusalPage): Promise<void> {
    if (!page.hasUnshared) return
    const records = page.takeUnshared(RECORDS_PER_CALL)
    try {
      await this.#link.run('operator-refusals', this.#spanKeys(page, 'rankings', 'records', 'written'), [
        this.#gatewayId,
        2 * SPAN_MS,
        RECORDS_PER_SPAN,
        JSON.stringify(page.ranking()),
        ...records.flatMap((record): string[] => [record.caller, JSON.stringify(record)]),
      ])
    } catch (error) {
      page.markUnshared(records)
      throw error
    }
  }

  async othersRankings(page: RefusalPage): Promise<RefusedCaller[]> {
    return parseEach(z.array(refusedCaller), await this.#read(this.#spanKeys(page, 'rankings'))).flat()
  }

  async othersRecords(page: RefusalPage, caller: string): Promise<CallerRefusals[]> {
    return parseEach(callerRefusals, await this.#read(this.#spanKeys(page, 'rankings', 'records'), caller))
  }

  async othersPresence(): Promise<{ live: GatewayPresence[]; silent: SilentGateway[] }> {
    const [live, silent] = await this.#readByGateway('presence')
    return {
      live: parseEach(gatewayPresence, live),
      silent: silent.map(([text, expiryUnixMs]): SilentGateway => {
        const { id, host } = gatewayPresence.parse(JSON.parse(text))
        return { id, host, lastSeenUnixMs: expiryUnixMs - LIFETIME_MS }
      }),
    }
  }

  async othersLatencies(): Promise<Latencies> {
    const [live] = await this.#readByGateway('latencies')
    return parseEach(latencies, live).flat()
  }

  #setPresence(lifetimeMs: number, presence: string, measured: string): Promise<unknown> {
    const keys = this.#keys('expiries', 'presence', 'latencies')
    return this.#link.run('operator-presence', keys, [this.#gatewayId, lifetimeMs, presence, measured])
  }

  #readByGateway(name: 'presence' | 'latencies'): Promise<ByGateway> {
    return this.#link.run('operator-gateways', this.#keys('expiries', name), [this.#gatewayId]) as Promise<ByGateway>
  }

  #read(keys: string[], ...caller: string[]): Promise<unknown> {
    return this.#link.run('operator-read', keys, [this.#gatewayId, ...caller])
  }

  #spanKeys(page: RefusalPage, ...names: string[]): string[] {
    return this.#keys(...names).map((key): string => `${key}:${page.span}`)
  }

  #keys(...names: string[]): string[] {
    return names.map((name): string => `${this.#link.prefix}:o2:{operator}:${name}`)
  }
}
