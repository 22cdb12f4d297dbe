import { expect, test } from 'vitest'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { seededRandom } from '../../support/random.ts'
import { cohortOf, routeOf } from '../support.ts'

/** Whether the calls of a 20 ms route that have been answered two seconds on show a rise. */
function rises(latencyMsOf, seed) {
  const random = seededRandom(seed)
  const route = routeOf('item', 20)
  for (let stampMs = 0; stampMs < 2000; stampMs += 50) {
    for (let call = 0; call < 5; call++) {
      const latencyMs = latencyMsOf(stampMs, -Math.log(1 - random()), random)
      if (stampMs + latencyMs < 2000) route.count(cohortOf(stampMs, 1, latencyMs))
    }
  }
  return readingOf([route]).rising
}

test.each([
  ['a growing queue', true, (atMs, work) => 50 + atMs + 20 * work],
  ['a growing queue behind a cache', true, (atMs, work, random) => (random() < 0.6 ? 2 : 50 + atMs + 20 * work)],
  ['a slowdown', false, (_, work) => 500 * work],
  ['a slowdown that is short beside the span', false, (_, work) => 50 + 20 * work],
  ['a pause', false, (atMs, work) => Math.max(0, 1500 - atMs) + 20 * work],
])('%s is a rise: %s', (_, expected, latencyMsOf) => {
  for (let seed = 1; seed <= 20; seed++) expect(rises(latencyMsOf, seed), `seed ${seed}`).toBe(expected)
})

test('three answers in a line are no rise', () => {
  const route = routeOf('item', 20)
  for (const stampMs of [0, 50, 100]) route.count(cohortOf(stampMs, 1, 100 + stampMs))
  expect(readingOf([route]).rising).toBe(false)
})

test('a rise is remembered until calls are on time, and no baseline follows it', () => {
  const route = routeOf('item', 20)
  route.baseline.weight = 8
  const tick = (nowMs) => ({ nowMs, heardMs: nowMs, elapsedMs: 50, calm: true })
  route.sample(cohortOf(0, 20, 100))
  route.learn({ onTime: false, rising: true }, false, tick(100))
  expect([readingOf([route]).rising, route.baseline.meanMs]).toEqual([true, 20])
  route.learn({ onTime: true, rising: true }, false, tick(150))
  expect(readingOf([route]).rising).toBe(false)
})
