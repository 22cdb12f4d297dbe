import { expect, test } from 'vitest'
import { Pacer } from '../../../src/shedding/limit/pacer.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { RouteStats } from '../../../src/shedding/measure/route-stats.ts'
import { PACING } from '../../../src/shedding/tuning.ts'
import { routeOf } from '../support.ts'

const pressing = (...waiting) => ({ throttled: true, waiting, heldRank: Math.min(...waiting) })

/** A route with 200 calls a second has had no answer for half a second. This is its limit five ticks on. */
function limitAfterSending(sent, since = {}, fills = true, verdict = undefined) {
  const route = Object.assign(routeOf('item', 50), { inFlight: 30, late: 30 })
  Object.assign(route.pace, { usualPerMs: 0.2, lateMs: 500, sent, ...since })
  const pacer = new Pacer(PACING.firstLimit, verdict)
  const tick = { nowMs: 0, elapsedMs: 50, gateways: 1 }
  for (let ticks = 0; ticks < 5; ticks++) {
    pacer.update(new Set([route]), readingOf([route]), pressing(), tick)
    if (fills) route.inFlight = route.late = pacer.limit
  }
  return pacer.limit
}

test('the usual traffic goes on through a pause, and a surge does not', () => {
  expect(limitAfterSending(100)).toBeGreaterThan(100)
  expect(limitAfterSending(400)).toBe(PACING.firstLimit)
})

test('answers that stop just after a search are no pause if it found the service prompt', () => {
  expect(limitAfterSending(100, {}, true, 'prompt')).toBe(PACING.firstLimit)
  expect(limitAfterSending(100, {}, true, 'slower')).toBeGreaterThan(100)
})

test('a pause gets no room that it does not use, in which a queue could grow', () => {
  expect(limitAfterSending(100, {}, false)).toBeLessThan(70)
})

test('a pause ends once latency has been seen to rise', () => {
  expect(limitAfterSending(100, { rose: true })).toBeLessThan(30)
})

test('a pause that ends in losses leaves a limit under the calls in flight', () => {
  expect(limitAfterSending(100, { paused: true, answered: 50, dropped: 20 })).toBe(25)
})

test('a pause that is noticed late does not let in all that has been waiting at once', () => {
  expect(limitAfterSending(100, { lateMs: 5000 })).toBe(limitAfterSending(100))
})

test.each([
  [3, true],
  [1000, false],
])('a silent route beside one of %i ms that is answered on time has paused: %s', (meanMs, paused) => {
  const [silent, prompt] = [Object.assign(routeOf('item', 50), { inFlight: 30, late: 30 }), routeOf('other', meanMs)]
  Object.assign(silent.pace, { usualPerMs: 0.1, lateMs: 300 })
  Object.assign(prompt.pace, { usualPerMs: 0.1, lateMs: 300, answered: 30 })
  const tick = { nowMs: 0, elapsedMs: 50, gateways: 1 }
  new Pacer().update(new Set([silent, prompt]), readingOf([silent, prompt]), pressing(), tick)
  expect(silent.pace.paused).toBe(paused)
})

test('a pause goes on while answers come back slowly, until clients give up', () => {
  expect(limitAfterSending(100, { paused: true, answered: 50 })).toBeGreaterThan(100)
  expect(limitAfterSending(100, { paused: true, answered: 50, dropped: 6 })).toBeLessThanOrEqual(PACING.firstLimit)
})

test('a few answers that stayed away by chance are no reason to go on', () => {
  const route = Object.assign(routeOf('item', 50), { inFlight: 5, late: 5 })
  Object.assign(route.pace, { usualPerMs: 0.01, lateMs: 600, sent: 8, answered: 3 })
  const tick = { nowMs: 0, elapsedMs: 50, gateways: 1 }
  new Pacer().update(new Set([route]), readingOf([route]), { throttled: false, waiting: [] }, tick)
  expect(route.pace.paused).toBe(false)
})

test('a limit that holds requests back and cannot grow suspects a queue, although no call is late', () => {
  const route = Object.assign(routeOf('item', 1), { inFlight: 50 })
  route.answers.perMs = 2
  const pacer = new Pacer()
  const suspects = (nowMs) => pacer.update(new Set([route]), readingOf([route]), pressing(), { nowMs, elapsedMs: 50 })
  const stepMs = PACING.minStepMs
  expect([0, stepMs, 5 * stepMs].map(suspects)).toEqual([false, false, true])
})

test('a route takes the throughput that it has reached to another bottleneck, and leaves none behind', () => {
  const [busy, quiet] = [routeOf('busy', 100), routeOf('quiet', 100)]
  const limitOf = (...routes) => {
    const pacer = new Pacer()
    pacer.update(new Set(routes), readingOf(routes), { throttled: false, waiting: [] }, { nowMs: 0, elapsedMs: 50 })
    return pacer.limit
  }
  busy.answers.perMs = 1
  limitOf(busy, quiet)
  busy.answers.perMs = 0
  expect(limitOf(busy)).toBeGreaterThan(300)
  expect(limitOf(quiet)).toBeLessThanOrEqual(PACING.firstLimit)
})

test.each([
  [Infinity, 64],
  [0, 32],
])('while class %d is late in another bottleneck, a limit that holds bulk back becomes %i', (lateRank, limit) => {
  const routes = new Set([new RouteStats('report', 3, 0)])
  const pacer = new Pacer()
  for (const nowMs of [0, PACING.minStepMs])
    pacer.update(routes, readingOf(routes), pressing(3), { nowMs, elapsedMs: 50, lateRank })
  expect(pacer.limit).toBe(limit)
})

test.each([
  [undefined, 64],
  ['slower', 32],
])(
  'after a search (%s), a limit that holds back critical calls of a second becomes %i in one step',
  (verdict, limit) => {
    const routes = new Set([Object.assign(routeOf('item', 1000), { inFlight: 32 })])
    const pacer = new Pacer(32, verdict)
    for (const nowMs of [0, PACING.minStepMs])
      pacer.update(routes, readingOf(routes), pressing(0), { nowMs, elapsedMs: 50 })
    expect(pacer.limit).toBe(limit)
  },
)

test("a cached route's limit follows its throughput, although its misses are late", () => {
  const route = Object.assign(routeOf('item', 50, 10), { inFlight: 20, late: 20 })
  route.answers.perMs = 0.4
  const pacer = new Pacer()
  pacer.update(new Set([route]), readingOf([route]), { throttled: false, waiting: [] }, { nowMs: 0, elapsedMs: 50 })
  expect(pacer.limit).toBeGreaterThan(60)
})

test.each([
  [0.2, 98],
  [0.4, 233],
])('a queue at %d answers a millisecond, of a usual 0.5, turns a past peak into a limit of %i', (perMs, limit) => {
  const route = Object.assign(routeOf('item', 50), { inFlight: 100, late: 100, peakWorkers: 75 })
  Object.assign(route.pace, { usualPerMs: 0.5, rose: true })
  route.answers.perMs = perMs
  const pacer = new Pacer()
  pacer.update(new Set([route]), readingOf([route]), { throttled: false, waiting: [] }, { nowMs: 0, elapsedMs: 50 })
  expect(pacer.limit).toBeCloseTo(limit, 0)
})

test('critical requests that only wait behind bulk calls do not hasten a step', () => {
  const routes = new Set([Object.assign(routeOf('item', 1000), { inFlight: 1 })])
  const pacer = new Pacer()
  for (const nowMs of [0, PACING.minStepMs])
    pacer.update(routes, readingOf(routes), { ...pressing(0, 3), heldRank: 3 }, { nowMs, elapsedMs: 50 })
  expect(pacer.limit).toBe(PACING.firstLimit)
})
