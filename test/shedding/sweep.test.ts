import { expect, test } from 'vitest'
import { goodput, latencyMs, served, shortfalls } from './simulator/checks.ts'
import { mix, simulate } from './simulator/simulate.ts'
import { generate } from './simulator/sweep.ts'

const generated = Array.from({ length: 40 }, (_, index) => ({ seed: index + 1, ...generate(index + 1) }))

test.each(generated)('$seed $name', (scenario) => {
  expect(shortfalls(scenario.checks, simulate(scenario, scenario.seed))).toEqual([])
})

test('600 workers of 5 ms, far more than one gateway could forward', () => {
  const service = { workers: 600, serviceMs: { item: 5 } }
  const traffic = [...mix(60_000), ...mix(120_000, { from: 0.5 })]
  const checks = [served([0, 3], { priority: 'critical' }, 100), goodput([1, 3], 120_000, 88)]
  expect(shortfalls(checks, simulate({ seconds: 3, service, traffic }, 1))).toEqual([])
})

test.each([1, 3])('the limit does not drift in an hour of overload behind %i gateways', (gateways) => {
  const service = { workers: 10, serviceMs: { item: 200 }, sigma: 0.6 }
  const limitsByTenMinutes = Array.from({ length: 6 }, () => [])
  const requests = simulate(
    { seconds: 3600, timeoutMs: 5000, gateways, service, traffic: mix(100) },
    1,
    ({ fleet }, second) => {
      if (second > 60) limitsByTenMinutes[Math.floor(second / 600)]?.push(fleet.gateways[0].loads()[0].limit)
    },
  )

  for (const limits of limitsByTenMinutes) {
    const median = limits.sort((a, b) => a - b)[limits.length >> 1]
    expect(median).toBeGreaterThanOrEqual(14)
    expect(median).toBeLessThanOrEqual(19)
  }
  const lastTenMinutes = [
    served([3000, 3600], { priority: 'critical' }, 99.9),
    goodput([3000, 3600], 50, 97),
    latencyMs([3000, 3600], { priority: 'critical' }, 0.5, 400),
  ]
  expect(shortfalls(lastTenMinutes, requests)).toEqual([])
})
