import { describe, expect, test } from 'vitest'
import { shortfalls } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { SCENARIOS, TOPICS } from '../../loadtest/simulator/scenarios/catalogue.ts'
import { simulate } from '../../loadtest/simulator/simulate.ts'

describe.each(Object.entries(TOPICS))('%s', (_, scenarios) => {
  test.each(Object.entries(scenarios))('%s', (_, scenario) => {
    for (const seed of [1, 2]) expect(shortfalls(scenario.checks, simulate(scenario, seed)), `seed ${seed}`).toEqual([])
  })
})

test.each([
  ['burst-tails', 3, 'the tail of a burst looks like a stall'],
  ['cached-start', 5, "a route's first batch is all cache hits"],
  ['short-outages', 10, 'an outage ends just as a probe would begin'],
  ['collapsed-database', 3, 'the routes of one stall turn long at different moments'],
  ['outage-in-overload', 13, 'one measurement spans the end of the outage'],
  ['broken-route-in-overload', 5, 'a low class gets its slots just before its clients leave'],
  ['errors-in-overload', 3, "a probe's few calls miss the fault"],
  ['hundred-routes-pause', 11, 'the first baselines hold a queue, and the service collapses'],
  ['crowding-route', 24, 'calls are on time for one tick of a flood'],
  ['outside-load', 35, "the other clients' queue outlasts the first cut"],
  ['far-replicas', 3, 'throughput dips while the slower replicas hold most calls'],
  ['rejects-after-loss', 5, 'most slots are kept by 503s'],
])('%s on seed %i, where %s', (name, seed) => {
  const scenario = SCENARIOS.get(name)
  expect(shortfalls(scenario.checks, simulate(scenario, seed))).toEqual([])
})

test.each([149, 157])('guesses for a hundred routes on a busy machine leave a short queue, on seed %i', (seed) => {
  const scenario = { ...SCENARIOS.get('hundred-routes'), noiseMs: 4 }
  expect(shortfalls(scenario.checks, simulate(scenario, seed))).toEqual([])
})

describe("a fleet's Redis traffic", () => {
  const play = (gateways, traffic) =>
    simulate(
      {
        seconds: 20,
        gateways,
        weighsMessages: true,
        service: { workers: 2 * gateways, serviceMs: { item: 100 } },
        traffic,
      },
      1,
    )
  const overloaded = (gateways) => play(gateways, mix(40 * gateways))

  test('grows linearly with its size', () => {
    expect(overloaded(50).redisBytes / 50).toBeLessThan((1.5 * overloaded(10).redisBytes) / 10)
  })

  test('is next to none while it is idle', () => {
    expect(play(50, []).redisBytes).toBeLessThan(0.1 * overloaded(50).redisBytes)
  })
})
