import { setTimeout as sleep } from 'node:timers/promises'
import { systemClock } from '../../src/clock.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import type { Charge } from '../../src/quota/store.ts'
import { seededRandom } from '../../test/support/random.ts'
import type { Panel } from '../charts/chart.ts'
import { bars } from '../charts/panels.ts'
import { figure, Progress, percent, table } from '../harness/output.ts'
import { startRedis } from '../harness/redis.ts'
import { mean, sum, times } from '../harness/statistics.ts'
import { type ConnectedStore, chargesUnder, connectStore } from '../harness/stores.ts'
import { arrivals, pace, pick } from '../load/arrivals.ts'
import type { Experiment, Findings } from './experiment.ts'

const LIMIT = 1000
const UNDER_RPS = 800
const OVER_RPS = 1600
/** Zipf(1.0): the busiest gets 34% of the traffic, and the quietest 3%. */
const NODES = times(10, (index) => ({ index, weight: 1 / (index + 1) }))

interface Mode {
  readonly name: string
  readonly charges: readonly Charge[]
  readonly nodes: readonly ConnectedStore[]
}

interface Result {
  readonly name: string
  readonly refusedShare: number
  readonly admittedByWindow: number[]
  readonly redisCallsPerSecond: number
}

function chargesFor(name: string, perSecond: number, sync: string): readonly Charge[] {
  return chargesUnder({ limits: { [name]: { rate: `${perSecond}/s`, algorithm: 'fixed-window', sync } } })('caller')
}

async function throughRedis(name: string, sync: string, url: string): Promise<Mode> {
  const nodes = await Promise.all(NODES.map(() => connectStore(url)))
  return { name, charges: chargesFor(`sync-${sync}`, LIMIT, sync), nodes }
}

/** Deliberately wrong: each node keeps an equal part of the limit to itself. */
function staticSplit(): Mode {
  const nodes = NODES.map((): ConnectedStore => {
    const store = new MemoryStore(systemClock)
    return { store, redisCalls: (): number => 0, close: (): Promise<void> => store.close() }
  })
  return { name: 'static split', charges: chargesFor('split', LIMIT / NODES.length, 'exact'), nodes }
}

/** All modes meet the same arrivals at the same time, for whole windows. */
async function offerTo(modes: readonly Mode[], rps: number, seconds: number): Promise<Result[]> {
  const callsOf = ({ nodes }: Mode): number => sum(nodes.map((node): number => node.redisCalls()))
  const counts = modes.map((mode) => ({ mode, callsBefore: callsOf(mode), windows: new Map<number, number>() }))
  const random = seededRandom(1)
  const progress = new Progress(`${figure(rps)}/s`.padEnd(7))
  await sleep(1000 - (Date.now() % 1000))
  const firstWindow = Math.round(Date.now() / 1000)
  let offered = 0
  await pace(arrivals([{ seconds, rps }], seededRandom(2)), async (): Promise<void> => {
    const { index } = pick(NODES, random)
    if (++offered % 100 === 0) progress.show(offered / (rps * seconds))
    const ask = async ({ mode, windows }: (typeof counts)[number]): Promise<void> => {
      const verdict = await (mode.nodes[index] as ConnectedStore).store.charge(mode.charges)
      if (verdict.kind !== 'granted') return
      // The store says when its window ends, which settles a call that straddles two.
      const window = Math.round((Date.now() + (verdict.balances[0]?.fullInMs ?? 0)) / 1000) - 1
      windows.set(window, (windows.get(window) ?? 0) + 1)
    }
    await Promise.all(counts.map(ask))
  })
  progress.end()
  return counts.map(({ mode, callsBefore, windows }) => ({
    name: mode.name,
    refusedShare: 1 - sum([...windows.values()]) / offered,
    admittedByWindow: times(seconds, (second): number => windows.get(firstWindow + second) ?? 0),
    redisCallsPerSecond: (callsOf(mode) - callsBefore) / seconds,
  }))
}

const overshoot = ({ admittedByWindow }: Result): number => Math.max(0, Math.max(...admittedByWindow) / LIMIT - 1)

function row(rps: number, result: Result, index: number): string[] {
  const { name, refusedShare, admittedByWindow, redisCallsPerSecond } = result
  const figures = [figure(mean(admittedByWindow)), percent(refusedShare), percent(overshoot(result))]
  return [index === 0 ? figure(rps) : '', name, ...figures, figure(redisCallsPerSecond)]
}

export const sync: Experiment = {
  about: 'exact, synced and statically split counting over ten unevenly loaded nodes',

  async run(seconds = 8): Promise<Findings> {
    const redis = await startRedis()
    const modes = [
      await throughRedis('exact', 'exact', redis.url),
      await throughRedis('sync: 100ms', '100ms', redis.url),
      staticSplit(),
    ]
    const under = await offerTo(modes, UNDER_RPS, seconds)
    const over = await offerTo(modes, OVER_RPS, seconds)
    await Promise.all(modes.flatMap(({ nodes }) => nodes.map(({ close }) => close())))
    await redis.stop()

    const panel = (title: string, unit: string, results: Result[], read: (result: Result) => number): Panel => {
      const isShare = unit.startsWith('%')
      const key = isShare
        ? ({ name: 'error', colour: 'bad' } as const)
        : ({ name: 'cost', colour: 'critical' } as const)
      const each = results.map((result) => ({ name: result.name, values: [read(result) * (isShare ? 100 : 1)] }))
      return bars({ title, xLabel: unit, bars: each, keys: [key], decimals: isShare ? 1 : 0 })
    }
    const calls = (result: Result): number => result.redisCallsPerSecond
    const rows = [
      ...under.map((result, index): string[] => row(UNDER_RPS, result, index)),
      ...over.map((result, index): string[] => row(OVER_RPS, result, index)),
    ]
    return {
      table: table(['Offered/s', 'Counting', 'Admitted/s', 'Refused', 'Worst overshoot', 'Redis calls/s'], rows, 2),
      chart: {
        title: `One limit of ${figure(LIMIT)} a second over ten gateways`,
        subtitle: 'The busiest gateway gets 34% of the requests, and the quietest 3%.',
        panels: [
          panel(`Wrongly refused at ${UNDER_RPS}/s`, '% of requests', under, (result) => result.refusedShare),
          panel(`Worst overshoot at ${figure(OVER_RPS)}/s`, '% of the limit', over, overshoot),
          panel(`Redis calls at ${UNDER_RPS}/s`, 'calls a second', under, calls),
          panel(`Redis calls at ${figure(OVER_RPS)}/s`, 'calls a second', over, calls),
        ],
      },
    }
  },
}
