import { seededRandom } from '../../test/support/random.ts'
import { figure, table } from '../harness/output.ts'
import { median, percentile } from '../harness/statistics.ts'
import { arrivals, pace } from '../load/arrivals.ts'
import { type Call, keepAliveClient } from '../load/clients.ts'
import type { Driver, Round } from './driver.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf, ratios, totalUs, withRange } from './rounds.ts'
import { Statuses } from './statuses.ts'

/** Opens the connections. Its latencies are not counted. */
const LEAD_IN_MS = 300
const TIMEOUT_SECONDS = 10

type Latency = Record<'p50Ms' | 'p99Ms', number>
type PacedRound = Round & Latency

interface Load {
  readonly rps: number
  readonly seconds: number
  readonly calls: (index: number) => Call
}

async function offer(label: string, url: string, { rps, seconds, calls }: Load): Promise<Latency & { count: number }> {
  const client = keepAliveClient(url, TIMEOUT_SECONDS)
  const statuses = new Statuses()
  const latenciesMs: number[] = []
  const countFromMs = performance.now() + LEAD_IN_MS
  let count = 0
  await pace(arrivals([{ seconds: seconds + LEAD_IN_MS / 1000, rps }], seededRandom(1)), async (): Promise<void> => {
    const sentAtMs = performance.now()
    statuses.add(await client.send(calls(count++)))
    if (sentAtMs >= countFromMs) latenciesMs.push(performance.now() - sentAtMs)
  })
  await client.close()
  statuses.verify(label, 200, count)
  return { p50Ms: percentile(latenciesMs, 50), p99Ms: percentile(latenciesMs, 99), count }
}

/** Open-loop arrivals. Few of them share a turn of the event loop, so each costs more than at full load. */
export function pacedRound(driver: Driver, rps: number, seconds: number): Promise<PacedRound> {
  const { contender, calls } = driver
  return driver.costOf(async () => {
    const startMs = performance.now()
    const offered = await offer(contender.label, contender.url, { rps, seconds, calls })
    return { ...offered, elapsedMs: performance.now() - startMs }
  })
}

/** What each contender costs, and adds to a direct call, under one open-loop load. Ratios are to `base`. */
export async function halfLoad(drivers: readonly Driver[], base: Driver, rps: number, rig: Rig): Promise<string> {
  const straight = (seconds: number): Promise<Latency> =>
    offer('The upstream', rig.upstream, { rps, seconds, calls: base.calls })
  await straight(1)
  const [direct, ...results] = (await alternate(
    'half load',
    [undefined, ...drivers],
    rig.rounds,
    (driver): Promise<Latency> => (driver ? pacedRound(driver, rps, rig.seconds) : straight(rig.seconds)),
  )) as [Latency[], ...PacedRound[][]]

  const rows = results.map((rounds, index): string[] => {
    const added = (field: keyof Latency): number =>
      median(rounds.map((round, at): number => round[field] - (direct[at] as Latency)[field]))
    return [
      drivers[index]?.contender.label ?? '',
      figure(medianOf(rounds, 'gatewayUs'), 1),
      figure(medianOf(rounds, 'redisUs'), 1),
      figure(medianOf(rounds, 'redisCalls'), 2),
      withRange(ratios(results[drivers.indexOf(base)] as PacedRound[], rounds, totalUs)),
      figure(added('p50Ms'), 2),
      figure(added('p99Ms'), 2),
    ]
  })
  const costs = ['Gateway µs', 'Redis µs', 'Redis calls', 'Requests a CPU-second']
  return table([`Forward at ${figure(rps)}/s`, ...costs, 'Added p50 ms', 'Added p99 ms'], rows)
}
