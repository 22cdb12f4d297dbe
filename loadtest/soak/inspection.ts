import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'
import { sum } from '../harness/statistics.ts'
import type { Fleet } from './fleet.ts'
import { type Check, type Fault, isFlat, isZero } from './verdicts.ts'

/** Shorter than a lease, so that one which is never released cannot pass by expiring. */
const SETTLE_MS = 4000
const LIVE_GROWTH = 0.15
const RESIDENT_GROWTH = 0.25

/** The sum of the series that start with `prefix`. NaN if there are none, so that a renamed metric cannot pass. */
export function metricTotal(exposition: string, prefix: string): number {
  const lines = exposition
    .split('\n')
    .filter((line) => line.startsWith(prefix) && /^[ {},]/.test(line.slice(prefix.length)))
  return lines.length === 0 ? Number.NaN : sum(lines.map((line): number => Number(line.split(' ').at(-1))))
}

/** A dead process has nothing to say, which fails every check that needs it. */
const read = (url: string): Promise<string | undefined> =>
  fetch(url, { signal: AbortSignal.timeout(5000) }).then(
    (response) => response.text(),
    () => undefined,
  )

const scrape = (fleet: Fleet): Promise<string[]> =>
  Promise.all(fleet.gateways.map(async ({ adminUrl }) => (await read(`${adminUrl}/metrics`)) ?? ''))

/** Each set of leases is a sorted set beside its counter, scored by expiry. */
export async function countLeases(client: Redis): Promise<number> {
  const keys = await client.keys('*:q1:*')
  const count = async (key: string): Promise<number> =>
    (await client.type(key)) === 'zset' ? client.zcount(key, Date.now(), '+inf') : 0
  return sum(await Promise.all(keys.map(count)))
}

async function countImmortalKeys(client: Redis): Promise<number> {
  const lifetimes = await Promise.all((await client.keys('*')).map((key) => client.pttl(key)))
  return lifetimes.filter((ms): boolean => ms === -1).length
}

async function leftovers(fleet: Fleet): Promise<Check[]> {
  const scrapes = await scrape(fleet)
  const total = (name: string): number => sum(scrapes.map((text): number => metricTotal(text, name)))
  const open = await Promise.all(fleet.replicas.map(({ announced }) => read(`${announced}/open`)))
  return [
    isZero('Slots still held', total('spillway_in_flight')),
    isZero('Requests still queued', total('spillway_queued')),
    isZero('Streams still counted', total('spillway_streams')),
    isZero('Calls still open at the service', sum(open.map(Number))),
    isZero('Leases still in Redis', await fleet.redis.ask(countLeases)),
    isZero('Redis keys with no expiry', await fleet.redis.ask(countImmortalKeys)),
    isZero('Gateways still without Redis', total('spillway_redis_fallback')),
  ]
}

/** Call it once the traffic has ended. */
export async function checkLeftovers(fleet: Fleet): Promise<Check[]> {
  for (const endMs = performance.now() + SETTLE_MS; ; await sleep(250)) {
    const checks = await leftovers(fleet)
    if (checks.every(({ passed }): boolean => passed) || performance.now() > endMs) return checks
  }
}

/** A fault that never reached the gateways has tested nothing. */
export async function checkFaultsWereFelt(fleet: Fleet, faults: readonly Fault[]): Promise<Check[]> {
  const scrapes = await scrape(fleet)
  function felt(name: string, metric: string, causes: Fault['name'][]): Check {
    const injected = faults.filter((fault): boolean => causes.includes(fault.name)).length
    const counts = scrapes.map((text): number => metricTotal(text, metric))
    const passed = counts.every((count): boolean => count >= injected)
    return { name, passed, found: `${counts.join(' and ')}, of at least ${injected}` }
  }
  return [
    felt('Reloads applied', 'spillway_policy_reloads_total{result="succeeded"', ['reload', 'bad reload']),
    felt('Bad policies rejected', 'spillway_policy_reloads_total{result="failed"', ['bad reload']),
    felt('Redis outages noticed', 'spillway_redis_outages_total', ['Redis kill', 'Redis freeze']),
    felt('Redis data losses noticed', 'spillway_redis_data_losses_total', ['Redis kill', 'Redis flush']),
    isZero(
      'Replicas that a gateway does not use where they now are',
      scrapes.flatMap((text) => fleet.replicas.filter(({ announced }) => !text.includes(`replica="${announced}"} 1`)))
        .length,
    ),
    felt('Requests shed', 'spillway_shed_total', ['surge']),
  ]
}

/** Stops the gateways. */
export async function checkProcesses({ gateways }: Fleet): Promise<Check[]> {
  const statuses = await Promise.all(gateways.map((gateway) => gateway.stop('SIGTERM')))
  return [
    ...gateways.flatMap(({ liveMb, residentMb }, index): Check[] => [
      isFlat(`Gateway ${index + 1}: live memory is flat`, liveMb, LIVE_GROWTH),
      isFlat(`Gateway ${index + 1}: resident memory is flat`, residentMb, RESIDENT_GROWTH),
    ]),
    isZero('Unexpected errors in the logs', gateways.flatMap(({ strayLines }) => strayLines).length),
    isZero('Gateways that did not exit 0 on SIGTERM', statuses.filter((status): boolean => status !== 0).length),
  ]
}
