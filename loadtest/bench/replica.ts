import { figure, percent, table } from '../harness/output.ts'
import { startSpillway, stopContender } from './contenders.ts'
import { Driver, type Round } from './driver.ts'
import { pacedRound } from './half-load.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf, WARM_UP_SECONDS } from './rounds.ts'
import { BASE, callsOf } from './workload.ts'

const SHARDS = { 'One Redis': 1, 'Cluster of three shards': 3 }

function rowOf(label: string, load: string, rounds: readonly Round[]): string[] {
  return [
    `${label}, ${load}`,
    figure(medianOf(rounds, 'rps')),
    percent(medianOf(rounds, 'busy')),
    figure(medianOf(rounds, 'gatewayUs'), 1),
    figure(medianOf(rounds, 'redisUs'), 1),
    figure(1 / medianOf(rounds, 'redisCalls'), 1),
  ]
}

/** What one gateway with three limits forwards, and what it and Redis spend at that rate and at half of it. */
export async function replica(rig: Rig): Promise<string> {
  const rows: string[][] = []
  for (const [label, shards] of Object.entries(SHARDS)) {
    const workload = { ...BASE, limits: 3, shards }
    const driver = new Driver(await startSpillway(label, workload, rig), callsOf(workload))
    await driver.warmUp(WARM_UP_SECONDS)
    const [full = []] = await alternate('full load', [driver], rig.rounds, () => driver.round(rig.seconds, 200))
    const rps = medianOf(full, 'rps') / 2
    const [half = []] = await alternate('half load', [driver], rig.rounds, () => pacedRound(driver, rps, rig.seconds))
    await stopContender(driver.contender)
    rows.push(rowOf(label, 'full load', full), rowOf(label, 'half load', half))
  }
  return table(['Three limits on', 'Requests/s', 'Core used', 'Gateway µs', 'Redis µs', 'Checks a call'], rows)
}
