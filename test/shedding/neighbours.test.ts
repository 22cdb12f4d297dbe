import { expect, test } from 'vitest'
import { served, shortfalls } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { simulate } from '../../loadtest/simulator/simulate.ts'
import { generateNeighbours } from '../../loadtest/simulator/sweep/neighbours.ts'

test.each([
  [56, "it is slower than the dependency's calls"],
  [16, 'it has many paths, and so does the dependency'],
  [61, 'the gateway starts during the flood'],
])('neighbour %i of a full dependency loses nothing, where %s', (seed) => {
  const scenario = generateNeighbours(seed)
  expect(shortfalls(scenario.checks, simulate(scenario, seed))).toEqual([])
})

test.each([1, 2, 3])('a cache that loses half of its hits costs no critical request, on seed %i', (seed) => {
  const service = { workers: 7, serviceMs: { item: 160 }, sigma: 0.4, cached: { item: 0.87 } }
  const serviceEvents = [{ at: 10, service: { cached: { item: 0.43 } } }]
  const run = simulate({ seconds: 22, timeoutMs: 2400, service, serviceEvents, traffic: mix(190) }, seed)
  expect(shortfalls([served([10, 22], { priority: 'critical' }, 99.5)], run)).toEqual([])
})
