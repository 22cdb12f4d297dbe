import { expect, test } from 'vitest'
import { Turn } from '../../../src/shedding/limit/turn.ts'
import { GROUPING } from '../../../src/shedding/tuning.ts'
import { keepBusy, routeOf } from '../support.ts'

/** Ten workers of 50 ms, whose calls wait 25 ms each, beside a route with no baseline. */
function beside(otherMs, { ticks = 20, probing = (_) => false } = {}) {
  const [search, other] = [routeOf('search', 50), routeOf('other', otherMs)]
  search.evidence.behind = GROUPING.releaseEvidence
  other.baseline.weight = 0
  const turn = new Turn(new Set([search, other]), true, 0)
  for (let tick = 1; tick <= ticks; tick++) {
    keepBusy(search, 10, 15)
    keepBusy(other, 6)
    turn.add(probing(tick), { throttled: true, waiting: [] }, { elapsedMs: 50, nowMs: 50 * tick })
  }
  return turn
}

test.each([
  ['far slower than the wait, as shared cores would make it', 3000, 4],
  ['hardly slower than the wait', 30, 1],
  ['quicker than the wait', 10, 0],
])('six calls in flight of a route that is %s', (_, latencyMs, workers) => {
  expect(beside(latencyMs).workersIfShared()).toBeCloseTo(workers)
})

test('a probe is left out, and a latency after it', () => {
  expect(beside(50, { probing: (tick) => tick <= 10 }).window.elapsedMs).toBe(450)
})

test('a turn of under half a second is no measurement, however many calls it has', () => {
  expect([9, 10].map((ticks) => beside(50, { ticks }).measurements > 2)).toEqual([false, true])
})

test('a longer turn is more exact, down to what a busy machine allows', () => {
  const errorOf = (ticks) => Math.sqrt(beside(10, { ticks }).variance)
  expect(errorOf(10)).toBeGreaterThan(0.45)
  expect(errorOf(10_000)).toBeCloseTo(0.3, 2)
})
