import { setTimeout as sleep } from 'node:timers/promises'
import pidusage from 'pidusage'
import { PRIORITIES, RANK } from '../../src/policy/priority.ts'
import { seededRandom } from '../../test/support/random.ts'
import { startSpillway, stopContender } from '../bench/contenders.ts'
import { Driver } from '../bench/driver.ts'
import { setUpRig } from '../bench/rig.ts'
import { WARM_UP_SECONDS } from '../bench/rounds.ts'
import { BASE, callsOf, textOf } from '../bench/workload.ts'
import { curves } from '../charts/panels.ts'
import { figure, Progress, percent, table } from '../harness/output.ts'
import { pick } from '../load/arrivals.ts'
import { Flood, type RawCall } from '../load/flood.ts'
import { classAreas, goodput, OVER_TIME, offeredLine } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const CONNECTIONS = 4000
/** So that no critical call goes unsent, and uncounted, for want of a connection. */
const KEPT_FOR_CRITICAL = 500
const MIX = [
  { name: 'critical', weight: 5 },
  { name: 'interactive', weight: 25 },
  { name: 'background', weight: 35 },
  { name: 'bulk', weight: 35 },
] as const

async function watchMemory(pid: number, seconds: number): Promise<[second: number, residentMb: number][]> {
  const progress = new Progress('saturation')
  const points: [number, number][] = []
  for (let second = 0; second <= seconds; second++) {
    const residentMb = (await pidusage(pid)).memory / 1e6
    points.push([second, residentMb])
    progress.show(second / seconds, `${second}/${seconds} s  ${figure(residentMb)} MB`)
    if (second < seconds) await sleep(1000)
  }
  progress.end()
  return points
}

export const saturation: Experiment = {
  about: 'one gateway is offered twice what it can forward',

  async run(seconds = 20): Promise<Findings> {
    const rig = await setUpRig({ rounds: 1, seconds: 2 })
    const contender = await startSpillway('Spillway', BASE, rig)
    const calls = callsOf(BASE)
    const driver = new Driver(contender, calls)
    await driver.warmUp(WARM_UP_SECONDS)
    const capacityRps = (await driver.round(rig.seconds, 200)).rps

    const flood = new Flood()
    const random = seededRandom(1)
    function callAt(index: number): RawCall {
      const { name } = pick(MIX, random)
      return {
        group: name,
        text: textOf(calls(index, RANK[name])),
        leavesIdle: name === 'critical' ? 0 : KEPT_FOR_CRITICAL,
      }
    }
    await flood.open(contender.url, CONNECTIONS, callAt)
    const [memory] = await Promise.all([
      watchMemory(contender.gateway.pid, seconds),
      flood.offer(2 * capacityRps, seconds, callAt),
    ])
    await stopContender(contender)

    const { tally } = flood
    const rows = [...PRIORITIES, undefined].map((name): string[] => {
      const { offeredRps, goodputRps, shares, p50Ms, p99Ms } = tally.summary([0, seconds], name)
      const fates = [shares.served, shares.shed, shares.timeout + shares.failed].map(percent)
      return [name ?? 'all', figure(offeredRps), figure(goodputRps), ...fates, figure(p50Ms), figure(p99Ms)]
    })
    const head = ['Class', 'Offered/s', 'Goodput/s', 'Served', 'Shed', 'Late or failed', 'p50 ms', 'p99 ms']
    const load = figure(tally.summary([0, seconds]).offeredRps / capacityRps, 2, '×')
    const delivered = percent(tally.summary([0, seconds]).goodputRps / capacityRps)
    const resident = [0, Math.floor(seconds / 2), seconds].map((second): string => figure(memory[second]?.[1] ?? 0))
    const notes = [
      `On 64 connections it forwarded ${figure(capacityRps)} a second. Twice that was then due, and it delivered ${delivered}`,
      `of its capacity. The clients could send ${load} that capacity, and found no free connection for the rest.`,
      `Resident MB at the start, middle and end: ${resident.join(', ')}.`,
    ]
    const served = [offeredLine(tally, seconds), ...classAreas(tally, seconds, goodput)]
    const memoryLine = { name: 'resident memory', colour: 'text', style: 'line', points: memory } as const
    return {
      table: `${table(head, rows)}\n\n${notes.join('\n')}`,
      chart: {
        title: 'When the gateway itself is the bottleneck',
        subtitle: `One gateway, with twice what it can forward due on ${figure(CONNECTIONS)} kept-alive connections.`,
        panels: [
          curves({ title: 'Goodput', ...OVER_TIME, series: served, level: { value: capacityRps, name: 'capacity' } }),
          curves({ title: 'Memory', xLabel: 'seconds', yLabel: 'MB', series: [memoryLine] }),
        ],
      },
    }
  },
}
