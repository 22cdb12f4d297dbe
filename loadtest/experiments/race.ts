import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'
import { seededRandom } from '../../test/support/random.ts'
import { curves, type Series } from '../charts/panels.ts'
import type { Colour } from '../charts/theme.ts'
import { figure, Progress, table } from '../harness/output.ts'
import { startRedis } from '../harness/redis.ts'
import { mean, times } from '../harness/statistics.ts'
import { type ConnectedStore, chargesUnder, connectStore } from '../harness/stores.ts'
import { arrivals, pace } from '../load/arrivals.ts'
import type { Experiment, Findings } from './experiment.ts'

const LIMIT = 100
const CALLER_RPS = 20
/** Each is one repeat of the experiment. */
const CALLERS = 20
const GATEWAYS = 2

interface Variant {
  readonly name: string
  readonly colour: Colour
  admits(caller: string): Promise<boolean>
}

/** Deliberately wrong: whatever is counted between its read and its write is overwritten. */
function readThenWrite(client: Redis, gapMs: number, colour: Colour): Variant {
  async function admits(caller: string): Promise<boolean> {
    const key = `race:${gapMs}:${caller}`
    const count = Number(await client.get(key))
    if (count >= LIMIT) return false
    await sleep(gapMs)
    await client.set(key, count + 1, 'EX', 60)
    return true
  }
  return { name: `read, wait ${gapMs} ms, write`, colour, admits }
}

function script(gateways: readonly ConnectedStore[]): Variant {
  const chargesOf = chargesUnder({
    limits: { race: { rate: `${LIMIT}/min`, algorithm: 'fixed-window', align: 'caller' } },
  })
  let calls = 0
  async function admits(caller: string): Promise<boolean> {
    const { store } = gateways[calls++ % gateways.length] as ConnectedStore
    return (await store.charge(chargesOf(caller))).kind === 'granted'
  }
  return { name: "Spillway's script", colour: 'good', admits }
}

/** For each variant and caller, the seconds at which a call was admitted. All variants meet the same arrivals. */
async function contest(variants: readonly Variant[], seconds: number): Promise<number[][][]> {
  const admitted = variants.map(() => times(CALLERS, (): number[] => []))
  const random = seededRandom(1)
  const progress = new Progress('race')
  const startMs = performance.now()
  await pace(arrivals([{ seconds, rps: CALLERS * CALLER_RPS }], seededRandom(2)), async (): Promise<void> => {
    const caller = Math.floor(random() * CALLERS)
    const at = (performance.now() - startMs) / 1000
    progress.show(at / seconds)
    const verdicts = await Promise.all(variants.map(({ admits }) => admits(`caller-${caller}`)))
    for (const [index, passed] of verdicts.entries()) if (passed) admitted[index]?.[caller]?.push(at)
  })
  progress.end()
  return admitted
}

export const race: Experiment = {
  about: 'a counter that is read and then written, against one script, on a real Redis',

  async run(wanted = 15): Promise<Findings> {
    // A longer run would reach into the next minute's budget.
    const seconds = Math.min(wanted, 55)
    const redis = await startRedis()
    const gateways = await Promise.all(times(GATEWAYS, () => connectStore(redis.url)))
    const [variants, admitted] = await redis.ask(async (client) => {
      const all = [script(gateways), readThenWrite(client, 10, 'warn'), readThenWrite(client, 50, 'bad')]
      return [all, await contest(all, seconds)] as const
    })
    await Promise.all(gateways.map(({ close }) => close()))
    await redis.stop()

    const countsBy = (variant: number, second: number): number[] =>
      (admitted[variant] ?? []).map((ats): number => ats.filter((at): boolean => at <= second).length)
    const rows = variants.map(({ name }, index): string[] => {
      const counts = countsBy(index, Number.POSITIVE_INFINITY)
      return [name, figure(mean(counts), 1), figure(Math.min(...counts)), figure(Math.max(...counts))]
    })
    const series = variants.map(({ name, colour }, index): Series => {
      const points = times(seconds * 5 + 1, (step) => [step / 5, mean(countsBy(index, step / 5))] as const)
      return { name, colour, style: 'line', points }
    })
    const level = { value: LIMIT, name: 'the limit' }
    return {
      table: table(['Counter', 'Mean admitted', 'Fewest', 'Most'], rows),
      chart: {
        title: 'Lost updates let a caller past its limit',
        subtitle: `${CALLER_RPS} requests a second against ${LIMIT} a minute, on a real Redis. The mean of ${CALLERS} callers.`,
        panels: [curves({ title: 'Admitted so far', xLabel: 'seconds', yLabel: 'requests', series, level })],
      },
    }
  },
}
