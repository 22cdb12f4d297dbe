import { expect, test } from 'vitest'
import { shortfalls } from '../../../loadtest/simulator/checks.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { generateBusy } from '../../../loadtest/simulator/sweep/busy.ts'
import { mayBeChance } from '../../../src/shedding/limit/chance.ts'

test.each([
  ['is under three slow calls', true, {}],
  ['is longer with the requests that were held back', false, { backlogMs: 400 }],
  ['is short, where all calls are alike,', false, { delayMs: 10, backlogMs: 0, unloadedMs: 40 }],
  ['is over a second beside long polls', false, { delayMs: 1100, unloadedMs: 20_000 }],
  ['has cost a call', false, { dropped: 1 }],
  ['is not known', false, { delayMs: undefined }],
])('a wait that %s may be chance: %s', (_, chance, changes) => {
  const { delayMs, backlogMs, dropped, unloadedMs } = {
    delayMs: 300,
    backlogMs: 100,
    dropped: 0,
    unloadedMs: 200,
    ...changes,
  }
  const bottleneck = { reading: { delayMs, estimatedWorkers: 10, answersPerMs: 0.25 }, pressure: { backlogMs } }
  expect(mayBeChance(bottleneck, { count: () => dropped }, { unloadedMs })).toBe(chance)
})

test.each([5069, 5096])('a nearly full service with slow paths loses nothing to probes, on seed %i', (seed) => {
  const scenario = generateBusy(seed)
  expect(shortfalls(scenario.checks, simulate(scenario, seed))).toEqual([])
})
