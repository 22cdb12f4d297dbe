import { figure, Progress, table } from '../harness/output.ts'
import { type Contender, startSpillway, stopContender } from './contenders.ts'
import { Driver, type Round } from './driver.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf, ratios, totalUs, WARM_UP_SECONDS, withRange } from './rounds.ts'
import { BASE, callsOf, type Workload } from './workload.ts'

export const DIMENSIONS = ['endpoints', 'callers', 'refused', 'limits', 'identity', 'log'] as const
export type Dimension = (typeof DIMENSIONS)[number]

const INTRODUCTION_BATCH = 20_000
const LONE_CALLS = 500
/** So many that none returns while the gateway still remembers its last refusal. */
const REFUSED_CROWD = 100_000

type Case = readonly [label: string, changes: Partial<Workload>]

function pairOf(dimension: Dimension, callers: number): Case[] {
  const pairs: Record<Dimension, Case[]> = {
    endpoints: [10, 2000].map((endpoints): Case => [`${figure(endpoints)} endpoints`, { endpoints }]),
    callers: [BASE.callers, callers].map((count): Case => [`${figure(count)} callers`, { callers: count }]),
    refused: [BASE.callers, REFUSED_CROWD].map(
      (count): Case => [`${figure(count)} callers, refused`, { callers: count, allowance: 1 }],
    ),
    limits: [
      ['one limit', { limits: 1 }],
      ['five limits', { limits: 5 }],
    ],
    identity: [
      ['API key', { identity: 'apiKey' }],
      ['JWT', { identity: 'jwt' }],
    ],
    log: [
      ['no access log', { accessLog: false }],
      ['access log', { accessLog: true }],
    ],
  }
  return pairs[dimension]
}

/** Has every caller call once, so that the rounds meet a gateway that already counts them all. */
async function introduce(driver: Driver, callers: number): Promise<void> {
  const progress = new Progress('meeting callers ')
  for (let met = 0; met < callers; ) {
    const count = Math.min(INTRODUCTION_BATCH, callers - met)
    await driver.send(count)
    met += count
    if (callers > INTRODUCTION_BATCH) progress.show(met / callers, figure(met))
  }
  if (callers > INTRODUCTION_BATCH) progress.end()
}

/** A dropped line costs less than a written one, so a run that dropped any would flatter the log. */
async function requireWholeLog({ gateway }: Contender): Promise<void> {
  const metrics = await (await fetch(`${JSON.parse(gateway.announced).adminUrl}/metrics`)).text()
  if (!/^spillway_access_log_dropped_total 0$/m.test(metrics)) throw new Error('The gateway dropped access-log lines')
}

async function measurePair(dimension: Dimension, callers: number, rig: Rig): Promise<string[][]> {
  const status = dimension === 'refused' ? 429 : 200
  const drivers: Driver[] = []
  for (const [label, changes] of pairOf(dimension, callers)) {
    const workload = { ...BASE, ...changes }
    const driver = new Driver(await startSpillway(label, workload, rig), callsOf(workload))
    await introduce(driver, workload.callers)
    drivers.push(driver)
  }
  // Side by side, or the one started first would have sat idle through the other's introductions.
  await alternate('warm-up', drivers, WARM_UP_SECONDS, (driver) => driver.warmUp(1))
  const results = await alternate(dimension, drivers, rig.rounds, (driver) => driver.round(rig.seconds, status))
  const base = results[0] as Round[]

  const rows: string[][] = []
  for (const [index, driver] of drivers.entries()) {
    const rounds = results[index] as Round[]
    // On one connection nothing is batched, so this counts a request's own round trips.
    const alone = await driver.measure(LONE_CALLS, status, 1)
    await requireWholeLog(driver.contender)
    await stopContender(driver.contender)
    const residentMb = medianOf(rounds, 'residentMb')
    rows.push([
      driver.contender.label,
      figure(medianOf(rounds, 'gatewayUs'), 1),
      figure(medianOf(rounds, 'redisUs'), 1),
      index === 0 ? '' : withRange(ratios(rounds, base, totalUs)),
      figure(medianOf(rounds, 'redisCalls'), 2),
      figure(alone.redisCalls, 2),
      figure(residentMb),
      index === 0 ? '' : figure(residentMb - medianOf(base, 'residentMb')),
    ])
  }
  return rows
}

/** How Spillway's cost grows with its work, one dimension at a time. */
export async function scaling(dimensions: readonly Dimension[], callers: number, rig: Rig): Promise<string> {
  const rows: string[][] = []
  for (const dimension of dimensions) rows.push(...(await measurePair(dimension, callers, rig)))
  const calls = ['Redis calls a request', 'Unbatched']
  return table(['With', 'Gateway µs', 'Redis µs', 'CPU a request', ...calls, 'Resident MB', 'Added MB'], rows)
}
