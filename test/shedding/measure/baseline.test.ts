import { expect, test } from 'vitest'
import { learnFromProbe, slowOtherClasses } from '../../../src/shedding/limit/corrections.ts'
import { isOnTime, readingOf } from '../../../src/shedding/measure/reading.ts'
import { RouteStats } from '../../../src/shedding/measure/route-stats.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

const tickAt = (nowMs) => ({ nowMs, heardMs: nowMs, elapsedMs: 50, calm: true })
const learn = (route, nowMs) => route.learn({ onTime: true, delayMs: 0 }, false, tickAt(nowMs))

/** Nineteen calls in twenty are cache hits of 1 ms. The misses take 500 ms. */
function cachedRoute() {
  const route = new RouteStats('cached', 0, 0)
  route.sample(cohortOf(0, 190, 1, { sent: 200 }))
  for (let nowMs = 50; nowMs < 500; nowMs += 50) learn(route, nowMs)
  route.sample(cohortOf(0, 10, 500, { sent: 0 }))
  learn(route, 500)
  return route
}

test("a cached route's baseline waits for its misses", () => {
  expect(cachedRoute().baseline.meanMs).toBeCloseTo(26, 0)
})

test("a cached route's misses are not late half-way through their usual time", () => {
  expect(cachedRoute().baseline.lateMs).toBeGreaterThan(250)
})

test('the wider the spread, the more calls may be late with no queue', () => {
  const withSpread = (spread) => Object.assign(routeOf('item', 50, spread), { inFlight: 100, late: 35 })
  expect([0, 1.5].map((spread) => isOnTime([withSpread(spread)]))).toEqual([false, true])
})

test('calls from before a slowdown do not undo the baseline that a probe has found', () => {
  const route = routeOf('item', 20)
  route.sample(cohortOf(0, 100, 20))
  learnFromProbe({ latenciesMs: new Map(), answers: 24, inflation: 10, delayMs: 180, confirms: false }, [route], 1000)
  learn(route, 1050)
  expect(route.baseline.meanMs).toBe(200)
})

test('misses that are still running count towards the spread', () => {
  const route = new RouteStats('cached', 0, 0)
  route.sample(cohortOf(0, 190, 1, { sent: 200 }))
  for (const nowMs of [50, 1100]) learn(route, nowMs)
  expect(route.baseline.spread).toBeGreaterThan(5)
})

test('a baseline from a few cache hits follows the first miss at once', () => {
  const route = new RouteStats('cached', 0, 0)
  route.sample(cohortOf(0, 8, 2))
  learn(route, 50)
  for (const cohort of [cohortOf(50, 7, 2), cohortOf(50, 1, 1000)]) route.sample(cohort)
  learn(route, 1100)
  expect(route.baseline.meanMs).toBeGreaterThan(50)
})

test.each([
  [false, 200],
  [true, 20],
])('ten times the latency, unhindered and rising %s, leaves a baseline of %i ms', (rising, meanMs) => {
  const route = routeOf('item', 20)
  route.pace.lateMs = 1000
  route.sample(cohortOf(0, 20, 200))
  route.learn({ onTime: false, rising, delayMs: 180 }, false, tickAt(500))
  expect(route.baseline.meanMs).toBe(meanMs)
})

test('503s that a routine probe meets do not become usual', () => {
  const route = Object.assign(routeOf('item', 20), { probed: new Sample(0) })
  route.count(cohortOf(0, 20, 20, { sent: 30, ended: 30, rejected: 10 }))
  learnFromProbe({ answers: 20, inflation: 1, delayMs: 0, confirms: true }, [route], 1000)
  expect(route.usualRejected).toBe(0)
})

test.each([
  [1, 300],
  [100, 120],
])("a delay of 200 ms that %i uneven calls show leaves a new route's 300 ms at %i", (calls, meanMs) => {
  const other = routeOf('other', 200, 1)
  other.closeTick(50, 50)
  other.answers.perMs = calls / 200
  other.answeredMs.perMs = 400 * other.answers.perMs
  const route = new RouteStats('new', 0, 0)
  route.sample(cohortOf(0, 20, 300))
  route.learn(readingOf([other]), true, tickAt(500))
  expect(route.baseline.meanMs).toBeCloseTo(meanMs)
})

test("the delay that other guesses show is left out of a crowd's guess", () => {
  const other = routeOf('other', 200)
  other.baseline.weight = 1
  other.answers.perMs = 0.1
  other.answeredMs.perMs = 320 * other.answers.perMs
  const route = Object.assign(new RouteStats('new', 0, 0), { inCrowd: true })
  route.sample(cohortOf(0, 20, 300))
  route.learn(readingOf([other]), true, tickAt(500))
  expect(route.baseline.meanMs).toBeCloseTo(180)
})

test.each([
  ['are answered after a second', 1000, {}],
  ['hang beside quick answers', 50, { latencyMs: 50 }],
  ['are only a few', 50, { late: 2 }],
  ['may still be in a queue, of 10 ms by the other calls,', 60, { confirms: false }],
])('late calls at the end of a probe that %s leave a baseline of %i ms', (_, meanMs, setting) => {
  const { latencyMs = 1000, late = 22, confirms = true } = setting
  const route = Object.assign(routeOf('report', 50), { inFlight: 25, late })
  route.answers.perMs = 0.02
  route.answeredMs.perMs = 0.02 * latencyMs
  learnFromProbe({ latenciesMs: new Map(), answers: 24, inflation: 1.4, delayMs: 10, confirms }, [route], 1000)
  expect(route.baseline.meanMs).toBe(meanMs)
})

test.each([
  [100, 1, 92],
  [100, 5, 22],
  [4, 0, 22],
])('of %i calls in flight that grow by %i a tick, %i%% count as harmless after five', (inFlight, sent, percent) => {
  const route = Object.assign(new RouteStats('poll', 0, 0), { inFlight })
  route.news.sent = sent
  for (let ticks = 0; ticks < 5; ticks++) route.countHarmless(50)
  expect((100 * route.harmlessInFlight) / inFlight).toBeCloseTo(percent, 0)
})

test.each([
  ['first calls with one miss in ten', 0, 2, true],
  ['first calls that all waited alike', 0, 20, false],
  ['later calls', 100, 2, false],
])('whether a guess from %s widens the spread', (_, meanMs, slowCalls, widens) => {
  const route = new RouteStats('item', 0, 0)
  route.baseline.meanMs = meanMs
  route.sample(cohortOf(0, 20 - slowCalls, 1))
  route.sample(cohortOf(0, slowCalls, 500))
  route.learn({ onTime: false }, true, tickAt(600))
  expect([route.baseline.trusted, route.baseline.spread > 5]).toEqual([false, widens])
})

test.each([
  ['that is as slow follows it', 'item', 700, 800],
  ['that is only somewhat slower stays', 'item', 200, 100],
  ['of another path stays', 'search', 700, 100],
])('when a class turns eight times slower, one %s', (_, path, latestMs, meanMs) => {
  const other = Object.assign(routeOf(`GET /${path} bulk all`, 100), { inFlight: 100 })
  other.count(cohortOf(0, 10, latestMs))
  other.closeTick(100, 100)
  slowOtherClasses(routeOf('GET /item critical all', 800), [other])
  expect([other.baseline.meanMs, other.baseline.firm]).toEqual([meanMs, meanMs === 100])
})
