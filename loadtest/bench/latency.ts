import { seededRandom } from '../../test/support/random.ts'
import { figure, table } from '../harness/output.ts'
import { median, percentile } from '../harness/statistics.ts'
import { arrivals, pace } from '../load/arrivals.ts'
import { keepAliveClient } from '../load/clients.ts'
import type { Contender } from './contenders.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf } from './rounds.ts'
import { Statuses } from './statuses.ts'
import { BASE, callsOf } from './workload.ts'

const MAX_ROUNDS = 3
/** Opens the connections, and is not counted. */
const LEAD_IN_MS = 300
const TIMEOUT_SECONDS = 10

type Target = Pick<Contender, 'label' | 'url'>
type Latency = Record<'p50Ms' | 'p99Ms' | 'rps', number>

async function sample({ label, url }: Target, rps: number, seconds: number): Promise<Latency> {
  const client = keepAliveClient(url, TIMEOUT_SECONDS)
  const calls = callsOf(BASE)
  const statuses = new Statuses()
  const latenciesMs: number[] = []
  const countFromMs = performance.now() + LEAD_IN_MS
  let sent = 0
  await pace(arrivals([{ seconds: seconds + LEAD_IN_MS / 1000, rps }], seededRandom(1)), async (): Promise<void> => {
    const sentAtMs = performance.now()
    const answer = await client.send(calls(sent++))
    if (sentAtMs < countFromMs) return
    statuses.add(answer)
    latenciesMs.push(performance.now() - sentAtMs)
  })
  await client.close()
  statuses.verify(label, 200, latenciesMs.length)
  return { p50Ms: percentile(latenciesMs, 50), p99Ms: percentile(latenciesMs, 99), rps: latenciesMs.length / seconds }
}

/** What each contender adds to a direct call, under one open-loop load. */
export async function addedLatency(contenders: readonly Contender[], rps: number, rig: Rig): Promise<string> {
  const straight = { label: 'Straight to the upstream', url: rig.upstream }
  const targets: Target[] = [straight, ...contenders]
  await sample(straight, rps, 1)
  const rounds = Math.min(MAX_ROUNDS, rig.rounds)
  const results = await alternate('latency', targets, rounds, (target) => sample(target, rps, rig.seconds))
  const direct = results[0] as Latency[]
  const rows = results.map((own, index): string[] => {
    const added = (field: keyof Latency): number =>
      median(own.map((latency, round): number => latency[field] - (direct[round] as Latency)[field]))
    const times = [medianOf(own, 'p50Ms'), medianOf(own, 'p99Ms'), added('p50Ms'), added('p99Ms')]
    return [targets[index]?.label ?? '', figure(medianOf(own, 'rps')), ...times.map((ms): string => figure(ms, 2))]
  })
  return table(['At half load', 'Offered/s', 'p50 ms', 'p99 ms', 'Added p50', 'Added p99'], rows)
}
