import { describe, expect, test } from 'vitest'
import { harmAtMost, refusalMs, shedAtMost, shortfalls } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { pauses, small } from '../../loadtest/simulator/scenarios/parts.ts'
import { simulate } from '../../loadtest/simulator/simulate.ts'
import { generateHealthy } from '../../loadtest/simulator/sweep/healthy.ts'

test.each([
  [312, 'a pause ends during the probe of a route that has turned slow'],
  [602, 'a busy route hangs beside a quiet one, and the service pauses'],
  [3178, 'it turns forty times slower while it is still limited'],
  [3858, 'it turns slower just after its overload has passed'],
  [10992, 'its uneven calls turn fourteen times slower as load grows'],
  [10912, 'a job sends its first large burst beside quick calls'],
  [10784, 'the calls of a probe are quicker than those before it, by chance'],
  [10410, 'a probe finds one route far slower, and the other as quick as ever'],
  [10941, 'two of its four classes are seen to be slower before the others'],
  [11012, 'the first calls of a slow route are all cache hits'],
])('healthy service %i loses nothing, where %s', (seed) => {
  const scenario = generateHealthy(seed)
  expect(shortfalls([...scenario.checks, shedAtMost([15, 45], {}, 0)], simulate(scenario, seed))).toEqual([])
})

test('a service that turns forty times slower under a limit gets baselines from its slow calls alone', () => {
  const scenario = generateHealthy(3178)
  expect(shortfalls(scenario.checks, simulate(scenario, 17_178))).toEqual([])
})

test('spells of slowness do not wear down a limit that one of them has left', () => {
  const run = simulate(generateHealthy(11597), 11597)
  expect(shortfalls([shedAtMost([15, 45], {}, 0)], run)).toEqual([])
})

test('a hang of long-tailed calls, whose clients are patient, costs no more requests than with no gateway', () => {
  const scenario = { ...generateHealthy(10280), noiseMs: 4 }
  expect(shortfalls(scenario.checks, simulate(scenario, 10280))).toEqual([])
})

test('a limit that a brownout has left is not kept low by the usual timeouts of a long tail', () => {
  const service = { workers: 100_000, serviceMs: { item: 290 }, sigma: 0.8 }
  const serviceEvents = [
    { at: 15, service: { slowBy: 2.2 } },
    { at: 17, service: { slowBy: 20 } },
    { at: 22, service: { slowBy: 2 } },
  ]
  for (const seed of [1, 2, 3, 139]) {
    const run = simulate({ seconds: 80, timeoutMs: 1900, service, serviceEvents, traffic: mix(120) }, seed)
    expect(shortfalls([harmAtMost([60, 80], {}, 1)], run), `seed ${seed}`).toEqual([])
  }
})

test('a route that turns too slow for its impatient clients does not stall the few calls beside it', () => {
  const service = { workers: 100_000, serviceMs: { item: 45, suggest: 45 } }
  const serviceEvents = [{ at: 8, service: { serviceMs: { item: 170, suggest: 420 } } }]
  const traffic = [...mix(5), { priority: 'interactive', route: 'suggest', rps: 130, timeoutMs: 150 }]
  const run = simulate({ seconds: 20, service, serviceEvents, traffic }, 1)
  expect(shortfalls([harmAtMost([8, 20], { route: 'item' }, 0.5)], run)).toEqual([])
})

test('while a full service pauses, requests wait instead of being refused', () => {
  const { requests } = simulate({ seconds: 15, service: small, serviceEvents: pauses([10], 0.8), traffic: mix(400) }, 1)
  const refusedAtOnce = (from, to) =>
    requests.filter(({ atMs, result, latencyMs }) => atMs > from && atMs < to && result === 'shed' && latencyMs < 10)
  expect(refusedAtOnce(9000, 10_000).length).toBeGreaterThan(100)
  expect(refusedAtOnce(10_400, 10_800)).toEqual([])
  expect(refusedAtOnce(14_000, 15_000).length).toBeGreaterThan(100)
})

test('a roomy service that pauses for longer than its clients wait is served again as soon as it answers', () => {
  const service = { workers: 400, serviceMs: { item: 1000 }, sigma: 0.3 }
  const run = simulate({ seconds: 40, timeoutMs: 3000, service, serviceEvents: pauses([20], 4), traffic: mix(80) }, 1)
  expect(shortfalls([harmAtMost([20, 40], {}, 0.5)], run)).toEqual([])
})

test('a roomy service that comes back slower from a stall, and pauses again, is sent its usual traffic', () => {
  const service = { workers: 100_000, serviceMs: { item: 58 }, sigma: 0.29 }
  const serviceEvents = [...pauses([12], 2.3), ...pauses([14.69], 0.31), { at: 14.3, service: { slowBy: 6 } }]
  const run = simulate({ seconds: 22, timeoutMs: 1740, service, serviceEvents, traffic: mix(170) }, 7)
  expect(shortfalls([harmAtMost([12, 22], {}, 0.5)], run)).toEqual([])
})

test('a dependency that comes to add a second to every call costs no request', () => {
  const serviceEvents = Array.from({ length: 20 }, (_, index) => ({
    at: 10 + (1.1 * index) / 20,
    service: { addedMs: (1067 * (index + 1)) / 20 },
  }))
  const service = { workers: 1_000_000, serviceMs: { item: 320 } }
  const scenario = { seconds: 40, gateways: 3, timeoutMs: 5000, service, serviceEvents, traffic: mix(32) }
  expect(shortfalls([harmAtMost([10, 40], {}, 0.5)], simulate(scenario, 1))).toEqual([])
})

test.each([15, 18])(
  'a service that turns %i times slower, so that some clients give up, is not cut again and again',
  (slowBy) => {
    const service = { workers: 10_000, serviceMs: { item: 50 } }
    const scenario = { seconds: 25, service, serviceEvents: [{ at: 10, service: { slowBy } }], traffic: mix(200) }
    expect(shortfalls([harmAtMost([17, 25], {}, 3)], simulate(scenario, 1))).toEqual([])
  },
)

describe('a service at 120% of its capacity, whose clients wait for three seconds', () => {
  const surge = (from, to) => mix(140, { from, to })
  const play = (...surges) =>
    simulate({ seconds: 60, timeoutMs: 3000, service: small, traffic: [...mix(100), ...surges.flat()] }, 1)

  test('has no request refused in surges that one common queue would have absorbed', () => {
    const run = play(surge(5, 13), surge(25, 33), surge(45, 53))
    expect(shortfalls([shedAtMost([0, 60], {}, 0)], run)).toEqual([])
  })

  test('has its excess refused quickly once that queue would have outlasted them', () => {
    expect(shortfalls([refusalMs([25, 60], 250)], play(surge(5, 60)))).toEqual([])
  })
})

test('a limit follows a service that gains ample workers and turns half again as slow', () => {
  const service = { workers: 70, serviceMs: { item: 345 }, sigma: 0.8 }
  const serviceEvents = [{ at: 16, service: { workers: 10_000, slowBy: 1.5 } }]
  const traffic = [...mix(100), ...mix(480, { from: 5 })]
  for (const seed of [1, 2, 3, 4]) {
    const run = simulate({ seconds: 45, timeoutMs: 5000, service, serviceEvents, traffic }, seed)
    expect(shortfalls([harmAtMost([35, 45], {}, 1)], run), `seed ${seed}`).toEqual([])
  }
})
