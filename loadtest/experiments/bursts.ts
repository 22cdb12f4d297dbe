import type { Algorithm } from '../../src/policy/model.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import type { Panel } from '../charts/chart.ts'
import { bars } from '../charts/panels.ts'
import { figure, table } from '../harness/output.ts'
import { chargesUnder } from '../harness/stores.ts'
import type { Experiment, Findings } from './experiment.ts'

const ALGORITHMS: Algorithm[] = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window']
const BURST = 15
const CASES = [
  { name: '15 at once', timesMs: [0] },
  { name: '15 at 0.95 s, 15 at 1.05 s', timesMs: [950, 1050] },
]

interface Result {
  readonly name: Algorithm
  /** Forwarded at once, delayed and refused. */
  readonly values: number[]
  readonly longestDelayMs: number
}

function play(algorithm: Algorithm, timesMs: readonly number[]): Result {
  const clock = new VirtualClock()
  const store = new MemoryStore(clock)
  const charges = chargesUnder({ limits: { ten: { rate: '10/s', algorithm } } })('caller')
  const delaysMs: number[] = []
  for (const atMs of timesMs) {
    clock.advance(atMs - clock.nowMs())
    for (let call = 0; call < BURST; call++) {
      const verdict = store.charge(charges)
      if (verdict.kind === 'granted') delaysMs.push(verdict.delayMs)
    }
  }
  const delayed = delaysMs.filter((ms): boolean => ms > 0).length
  const values = [delaysMs.length - delayed, delayed, BURST * timesMs.length - delaysMs.length]
  return { name: algorithm, values, longestDelayMs: Math.max(...delaysMs) }
}

export const bursts: Experiment = {
  about: "each algorithm's answer to a burst, and to one on each side of a window's end",

  run(): Findings {
    const rows: string[][] = []
    const panels = CASES.map(({ name: title, timesMs }): Panel => {
      const results = ALGORITHMS.map((algorithm): Result => play(algorithm, timesMs))
      for (const [index, { name, values, longestDelayMs }] of results.entries()) {
        rows.push([index === 0 ? title : '', name, ...values.map(String), figure(longestDelayMs)])
      }
      const keys = [
        { name: 'forwarded at once', colour: 'good' },
        { name: 'delayed', colour: 'warn' },
        { name: 'refused', colour: 'muted' },
      ] as const
      return bars({ title, xLabel: 'requests', bars: results, keys })
    })
    return {
      table: table(['Requests', 'Algorithm', 'At once', 'Delayed', 'Refused', 'Longest delay ms'], rows, 2),
      chart: {
        title: 'Bursts under a limit of 10 a second',
        subtitle: 'A fixed window starts afresh on the second, so it can pass twice its limit in a moment.',
        panels,
      },
    }
  },
}
