import { expect, test } from 'vitest'
import { Drain } from '../../../src/shedding/limit/drain.ts'
import { cohortOf, routeOf } from '../support.ts'

/** A probe of a route of 100 ms began at 1,000 ms, and these calls have ended since. */
function drained(cohorts, spread = 0.1) {
  const route = routeOf('item', 100, spread)
  const drain = new Drain([route], 1, 1000)
  route.excuseDrops(1000)
  for (const cohort of cohorts) route.count(cohort)
  return { collapsed: drain.collapsed, latencyMs: drain.latenciesMs.get(route) }
}

test('only the calls from before the cut show the latency before it', () => {
  expect(drained([cohortOf(950, 10, 900), cohortOf(1000, 10, 200)]).latencyMs).toBe(900)
})

test('the slow calls of an uneven route count for less, since more of them are in flight', () => {
  expect(drained([cohortOf(950, 10, 100), cohortOf(900, 10, 900)]).latencyMs).toBeCloseTo(305, 0)
})

test("a cached route's misses are no sign of a delay", () => {
  expect(drained([cohortOf(950, 10, 500)], 4).latencyMs).toBe(100)
})

test.each([
  [20, false],
  [60, true],
])('with 20 of them answered and %i lost, the latency is unknown: %s', (dropped, collapsed) => {
  const result = drained([cohortOf(950, 20, 900, { ended: 20 + dropped, dropped, droppedMs: 1000 * dropped })])
  expect([result.collapsed, result.latencyMs === undefined]).toEqual([collapsed, collapsed])
})

test('a route whose own calls are mostly lost has no known latency, although the others are answered', () => {
  const routes = [routeOf('item', 100), routeOf('report', 100)]
  const drain = new Drain(routes, 1, 1000)
  routes[0].count(cohortOf(950, 100, 900))
  routes[1].count(cohortOf(950, 2, 900, { ended: 22, dropped: 20, droppedMs: 20_000 }))
  expect(routes.map((route) => drain.latenciesMs.get(route))).toEqual([900, undefined])
})
