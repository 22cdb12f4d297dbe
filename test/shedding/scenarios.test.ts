import { describe, expect, test } from 'vitest'
import { shortfalls } from './simulator/checks.ts'
import { FAIRNESS, FLEET, HARMLESS, ONE_GATEWAY } from './simulator/scenarios.ts'
import { simulate } from './simulator/simulate.ts'

describe.each([
  ['overload', ONE_GATEWAY],
  ['no overload', HARMLESS],
  ['fairness', FAIRNESS],
  ['a fleet', FLEET],
])('%s', (_, scenarios) => {
  test.each(Object.entries(scenarios))('%s', (_, scenario) => {
    for (const seed of [1, 2]) expect(shortfalls(scenario.checks, simulate(scenario, seed)), `seed ${seed}`).toEqual([])
  })
})
