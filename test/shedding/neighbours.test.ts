import { expect, test } from 'vitest'
import { served, shortfalls } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { simulate } from '../../loadtest/simulator/simulate.ts'
import { generateNeighbours } from '../../loadtest/simulator/sweep/neighbours.ts'

test.each([
  [56, "it is slower than the dependency's calls"],
  [16, 'it has many paths, and so does the dependency'],
  [61, 'the gateway starts during the flood'],
  [162, 'many of its paths were idle when they left the bottleneck'],
  [10183, 'the queue outlasts every client from the start'],
  [104, 'its first calls come during the flood'],
  [5114, 'its polls take many seconds to be told from the queue'],
  [5201, 'one class of the flooded path once counted as long'],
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

test.each([1, 2, 3])(
  'a slow path beside a full dependency is served in full within ten seconds, on seed %i',
  (seed) => {
    const service = { workers: 10_000, serviceMs: { search: 1, report: 250 }, sigma: 0.6 }
    const dependencies = { index: { workers: 8, serviceMs: { search: 40 } } }
    const traffic = [
      ...mix(30, { route: 'report' }),
      ...mix(100, { route: 'search' }),
      ...mix(400, { route: 'search', from: 10 }),
    ]
    const run = simulate({ seconds: 28, timeoutMs: 3000, service, dependencies, traffic }, seed)
    expect(shortfalls([served([20, 28], { route: 'report' }, 99.5)], run)).toEqual([])
  },
)

test.each([1, 2, 3])('a slow path that shares the workers keeps the order of classes, on seed %i', (seed) => {
  const service = { workers: 16, serviceMs: { search: 40, report: 250 }, sigma: 0.6 }
  const traffic = [
    ...mix(30, { route: 'report' }),
    ...mix(100, { route: 'search' }),
    ...mix(500, { route: 'search', from: 10 }),
  ]
  const run = simulate({ seconds: 28, timeoutMs: 3000, service, traffic }, seed)
  const checks = [served([10, 28], { priority: 'critical' }, 99.5), served([15, 28], { priority: 'interactive' }, 99)]
  expect(shortfalls(checks, run)).toEqual([])
  expect(served([20, 28], { priority: 'bulk', route: 'report' }, 0).measure(run)).toBeLessThan(25)
})
