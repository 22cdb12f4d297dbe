import { expect, test } from 'vitest'
import { RouteStats } from '../../../src/shedding/measure/route-stats.ts'
import { LIMIT } from '../../../src/shedding/tuning.ts'
import { cohortOf, routeOf } from '../support.ts'

test('a route is faulty from a run of 503s until its next answer', () => {
  const route = routeOf('item', 20)
  const faultyAfter = (cohort) => {
    route.count(cohort)
    return route.faulty
  }
  const rejected = (calls) => cohortOf(0, 0, 0, { ended: calls, rejected: calls })
  expect([rejected(LIMIT.failures - 1), rejected(1), cohortOf(0, 1, 20)].map(faultyAfter)).toEqual([false, true, false])
})

test.each([
  [true, true],
  [false, false],
])('a guess that is so low that calls are late is corrected if no queue is suspected (%s): %s', (calm, trusted) => {
  const route = routeOf('item', 50)
  route.baseline.weight = 1
  route.sample(cohortOf(0, 8, 80))
  route.learn({ onTime: false, rising: false }, false, { elapsedMs: 50, heardMs: 50, nowMs: 50, calm })
  expect(route.baseline.trusted).toBe(trusted)
})

test.each([
  ['one route errs high by the error of the delay', false, { delayMs: 60, leastDelayMs: 70 }, 60],
  ['a route of a crowd does not', true, { delayMs: 60, leastDelayMs: 30 }, 40],
])('a guess for %s', (_, inCrowd, delays, meanMs) => {
  const route = Object.assign(new RouteStats('item', 0, 0), { inCrowd })
  route.sample(cohortOf(0, 8, 100))
  route.learn({ ...delays, delayErrorMs: 20 }, true, { elapsedMs: 50, heardMs: 50, nowMs: 50 })
  expect(route.baseline.meanMs).toBe(meanMs)
})
