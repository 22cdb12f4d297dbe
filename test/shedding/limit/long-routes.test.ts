import { expect, test } from 'vitest'
import { markLong } from '../../../src/shedding/limit/long-routes.ts'
import { mayShareQueue } from '../../../src/shedding/limit/shared-queue.ts'
import { routeOf } from '../support.ts'

function longAmong(...all) {
  const routes = all.map(([name, meanMs, weight], index) => {
    const route = routeOf(`GET /${name} ${index} all`, meanMs)
    route.baseline.weight = weight
    return route
  })
  markLong(routes, () => 0, 0)
  return routes.map(({ isLong }) => isLong)
}

test('polls are long even if they are most of the calls', () => {
  expect(longAmong(['poll', 4000, 1000], ['item', 200, 100])).toEqual([true, false])
})

test('a rare health check does not make the slower of two ordinary routes long', () => {
  expect(longAmong(['ping', 2, 10], ['item', 300, 1000], ['report', 900, 1000])).toEqual([false, false, false])
})

test.each([
  [800, false],
  [8000, true],
])('a class of %i ms is long beside one of 400 ms on its path: %s', (meanMs, long) => {
  expect(longAmong(['search', meanMs, 1], ['search', 400, 1], ['item', 10, 1000])[0]).toBe(long)
})

test('a class whose first calls were long rejoins the quicker classes of its path', () => {
  const routes = [
    routeOf('GET /search bulk all', 470),
    routeOf('GET /search critical all', 370),
    routeOf('GET /item bulk all', 9),
  ]
  routes[0].isLong = true
  routes[2].baseline.weight = 100_000
  markLong(routes, () => 0, 0)
  expect(routes.map(({ isLong }) => isLong)).toEqual([false, false, false])
})

test.each([
  [true, true, false],
  [true, false, true],
  [false, true, true],
])('a similar delay shows a shared queue (long %s, on time %s): %s', (isLong, onTime, shared) => {
  const other = {
    state: { name: 'open' },
    routes: new Set([{ isLong, harmlessInFlight: 100 }]),
    reading: { unloadedMs: 2000, inFlight: 100, delayMs: 600, onTime },
  }
  expect(mayShareQueue({ state: { name: 'suspected' }, starvedMs: 0 }, 700, other, 2)).toBe(shared)
})
