import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { figure, percent, table } from '../harness/output.ts'
import { ROOT } from '../harness/processes.ts'
import { median } from '../harness/statistics.ts'
import { CONTENDERS, type Contender, type ContenderName, startContender, stopContender } from './contenders.ts'
import { Driver, type Round } from './driver.ts'
import { halfLoad } from './half-load.ts'
import { http2Costs } from './http2.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf, ratios, totalUs, WARM_UP_SECONDS, withRange } from './rounds.ts'
import { BASE, callsOf } from './workload.ts'

export const MEASURES = ['forward', 'latency', 'refuse', 'http2'] as const
export type Measure = (typeof MEASURES)[number]

const ONE_CALL_EACH = { ...BASE, allowance: 1 }

const baseIndex = (names: readonly ContenderName[]): number => Math.max(0, names.indexOf('fastify'))

function costs(title: string, names: readonly ContenderName[], results: Round[][]): string {
  const base = results[baseIndex(names)] as Round[]
  const rows = results.map((rounds, index): string[] => {
    const withRatio = (field: 'rps' | 'residentMb'): string => {
      const ratio = median(ratios(rounds, base, (round): number => round[field]))
      return `${figure(medianOf(rounds, field))} (${figure(ratio, 2, '×')})`
    }
    return [
      CONTENDERS[names[index] as ContenderName],
      figure(medianOf(rounds, 'gatewayUs'), 1),
      figure(medianOf(rounds, 'redisUs'), 1),
      withRange(ratios(base, rounds, totalUs)),
      withRatio('rps'),
      percent(medianOf(rounds, 'busy')),
      withRatio('residentMb'),
    ]
  })
  const head = [title, 'Gateway µs', 'Redis µs', 'Requests a CPU-second', 'Requests/s', 'Core used', 'Resident MB']
  return table(head, rows)
}

async function startDrivers(names: readonly ContenderName[], workload: typeof BASE, rig: Rig): Promise<Driver[]> {
  const drivers: Driver[] = []
  for (const name of names) drivers.push(new Driver(await startContender(name, workload, rig), callsOf(workload)))
  await alternate('warm-up', drivers, 1, (driver) => driver.warmUp(WARM_UP_SECONDS))
  return drivers
}

const contenderOf = (driver: Driver): Contender => driver.contender

/** Spillway beside its peers. Yields each table as it is ready. */
export async function* compare(names: ContenderName[], measures: Measure[], rig: Rig): AsyncGenerator<string> {
  execFileSync(join(ROOT, 'node_modules/.bin/tsc'), ['-p', join(import.meta.dirname, 'peers')], { stdio: 'inherit' })

  if (measures.includes('forward') || measures.includes('latency')) {
    const drivers = await startDrivers(names, BASE, rig)
    const results = await alternate('forward', drivers, rig.rounds, (driver) => driver.round(rig.seconds, 200))
    yield costs('Forward', names, results)
    const slowestRps = Math.min(...results.map((rounds): number => medianOf(rounds, 'rps')))
    const base = drivers[baseIndex(names)] as Driver
    if (measures.includes('latency')) yield await halfLoad(drivers, base, slowestRps / 2, rig)
    await Promise.all(drivers.map(contenderOf).map(stopContender))
  }

  const limiters = names.filter((name): boolean => name !== 'bare')
  if (measures.includes('refuse') && limiters.length > 0) {
    const drivers = await startDrivers(limiters, ONE_CALL_EACH, rig)
    const results = await alternate('refuse', drivers, rig.rounds, async (driver, round): Promise<Round> => {
      // A crowd exhausted just now, because nginx would let an older one through again after a minute.
      driver.calls = callsOf(ONE_CALL_EACH, round + 1)
      await driver.send(2 * ONE_CALL_EACH.callers)
      return driver.round(rig.seconds, 429)
    })
    yield costs('Refuse', limiters, results)
    await Promise.all(drivers.map(contenderOf).map(stopContender))
  }

  if (measures.includes('http2') && names.includes('spillway')) yield await http2Costs(rig)
}
