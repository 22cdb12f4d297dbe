import { expect, test } from 'vitest'
import { median } from '../../loadtest/harness/statistics.ts'
import { goodput, harmAtMost, latencyMs, served, shortfalls } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { simulate } from '../../loadtest/simulator/simulate.ts'
import { generate, STORY_COUNT } from '../../loadtest/simulator/sweep/generate.ts'
import { generateOverload } from '../../loadtest/simulator/sweep/overloads.ts'

const generated = Array.from({ length: 2 * STORY_COUNT }, (_, index) => ({ seed: index + 1, ...generate(index + 1) }))

test.each(generated)('$seed $about', (scenario) => {
  expect(shortfalls(scenario.checks, simulate(scenario, scenario.seed))).toEqual([])
})

test('a long-tailed route that joins well-known ones, and whose first calls were quick, loses nothing', () => {
  const service = { workers: 600, serviceMs: { item: 20, late: 400 }, sigma: 1.1 }
  const traffic = [...mix(100), ...mix(300, { route: 'late', from: 5 })]
  const run = simulate({ seconds: 15, timeoutMs: 4000, service, traffic }, 32)
  expect(shortfalls([harmAtMost([0, 15], {}, 1)], run)).toEqual([])
})

test('a poll that goes quiet is never held back, and its baseline follows', () => {
  const service = { workers: 100, serviceMs: { item: 20 }, pollMs: { poll: 20 } }
  const serviceEvents = [{ at: 8, service: { pollMs: { poll: 6000 } } }]
  const traffic = [...mix(50), { priority: 'interactive', route: 'poll', rps: 30, timeoutMs: 15_000 }]
  for (const seed of [1, 2, 3]) {
    const statuses = []
    simulate({ seconds: 50, service, serviceEvents, traffic }, seed, ({ fleet }) => {
      statuses.push(fleet.shedding.status(true)[0].bottlenecks)
    })
    const routes = statuses.at(-1).flatMap(({ routes }) => routes)
    expect(routes.find(({ route }) => route.includes('poll')).unloadedMs).toBeGreaterThan(1000)
    expect(new Set(statuses.flat().map(({ state }) => state))).toEqual(new Set(['open']))
  }
})

test('a service that loses nine tenths of its workers is not held to its old throughput', () => {
  const service = { workers: 60, serviceMs: { item: 500 }, sigma: 0.25 }
  const traffic = mix(60).map((stream) => (stream.priority === 'critical' ? { ...stream, rps: 3.6 } : stream))
  const serviceEvents = [{ at: 15, service: { workers: 6 } }]
  const run = simulate({ seconds: 120, timeoutMs: 2000, service, serviceEvents, traffic }, 1)
  expect(shortfalls([served([60, 120], { priority: 'critical' }, 90)], run)).toEqual([])
})

test('a route that turns slow and stalls the service is not sent its usual traffic again, as if that were a pause', () => {
  const run = simulate({ ...generateOverload(10282), seconds: 32 }, 10282)
  expect(shortfalls([served([22, 32], { priority: 'critical' }, 98)], run)).toEqual([])
})

test('600 workers of 5 ms, far more than one gateway could forward', () => {
  const service = { workers: 600, serviceMs: { item: 5 } }
  const traffic = [...mix(60_000), ...mix(120_000, { from: 0.5 })]
  const checks = [served([0, 3], { priority: 'critical' }, 100), goodput([1, 3], 120_000, 88)]
  expect(shortfalls(checks, simulate({ seconds: 3, service, traffic }, 1))).toEqual([])
})

test.each([
  [1, 1],
  [3, 3],
])('the limit does not drift in an hour of overload behind %i gateways, on seed %i', (gateways, seed) => {
  const service = { workers: 10, serviceMs: { item: 200 }, sigma: 0.6 }
  const presentByTenMinutes = Array.from({ length: 6 }, () => [])
  const run = simulate(
    { seconds: 3600, timeoutMs: 5000, gateways, service, traffic: mix(100) },
    seed,
    (world, second) => {
      if (second > 60) presentByTenMinutes[Math.floor(second / 600)]?.push(world.service.present)
    },
  )

  const medians = presentByTenMinutes.map(median)
  expect(Math.min(...medians)).toBeGreaterThan(service.workers)
  expect(Math.max(...medians)).toBeLessThanOrEqual(19)
  expect(Math.max(...medians) - Math.min(...medians)).toBeLessThanOrEqual(3)
  const lastTenMinutes = [
    served([3000, 3600], { priority: 'critical' }, 99.9),
    goodput([3000, 3600], 50, 97),
    latencyMs([3000, 3600], { priority: 'critical' }, 50, 400),
  ]
  expect(shortfalls(lastTenMinutes, run)).toEqual([])
})
