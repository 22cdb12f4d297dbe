import { expect, test } from 'vitest'
import { raiseBaselines } from '../../../src/shedding/limit/corrections.ts'
import { secondLook } from '../../../src/shedding/limit/suspicion.ts'
import { mayBeCached } from '../../../src/shedding/measure/baseline.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { RouteStats } from '../../../src/shedding/measure/route-stats.ts'
import { ThroughputWindow } from '../../../src/shedding/measure/throughput-window.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([
  [0, 100, 'queue-cleared'],
  [50, 100, 'calls-late'],
  [50, 8, 'queue-cleared'],
])('quick answers beside %i lost calls, with 100 in flight under a limit of %i, are %s', (dropped, limit, finding) => {
  const route = Object.assign(routeOf('item', 200), { inFlight: 100 })
  const routes = new Set([route])
  route.count(cohortOf(0, 100, 50, { ended: 100 + dropped, dropped }))
  route.closeTick(200, 200)
  const reading = readingOf(routes)
  const window = new ThroughputWindow(routes)
  window.add(reading, { throttled: true, waiting: [] }, 200)
  expect(secondLook({ routes, limit, reading, throughputRatio: 1 }, window)).toBe(finding)
})

/** A span in which a route that has no baseline yet got `answered` answers, beside a quick one that got none. */
function floodWith(answered) {
  const [quick, flood] = [Object.assign(routeOf('item', 10), { inFlight: 5 }), new RouteStats('report', 3, 0)]
  const routes = new Set([quick, flood])
  Object.assign(flood, { inFlight: 95 }).count(cohortOf(0, answered, 1000))
  const window = new ThroughputWindow(routes)
  window.add(readingOf(routes), { throttled: true, waiting: [] }, 200)
  return { routes, flood, window }
}

test.each([
  [20, 'calls-late'],
  [0, 'queue-cleared'],
])('quick calls that go unanswered beside %i answers of a new route are %s', (answered, finding) => {
  const { routes, window } = floodWith(answered)
  const reading = { delayMs: 50, inFlight: 5 }
  expect(secondLook({ routes, limit: 100, reading, throughputRatio: 1 }, window)).toBe(finding)
})

test.each([
  ['under the usual traffic', {}, 'queue-cleared'],
  ['as latency rises', { rising: true }, 'calls-late'],
  ['in a flood', { flooded: true }, 'calls-late'],
  ['just after a stall', { paced: false }, 'calls-late'],
])('answers that have all but stopped %s', (_, { rising = false, flooded = false, paced = true }, finding) => {
  const { routes, flood, window } = floodWith(20)
  flood.harmlessInFlight = flooded ? 0 : 95
  const reading = { delayMs: 50, inFlight: 5, rising }
  expect(secondLook({ routes, limit: 100, reading, throughputRatio: 0.05 }, window, paced)).toBe(finding)
})

test.each([
  [1, 0],
  [20, 950],
])('a long tail gives a new route with %i answers a baseline of %i ms', (answered, meanMs) => {
  const { routes, flood, window } = floodWith(answered)
  raiseBaselines(routes, window, 200)
  expect(flood.baseline.meanMs).toBe(meanMs)
})

test.each([
  [300, true, 'long-tail'],
  [300, false, 'calls-late'],
  [0, true, 'calls-late'],
])('beside a baseline of one batch, late answers that differ by %i ms (paced: %s) are %s', (gapMs, paced, finding) => {
  const route = Object.assign(routeOf('item', 20), { inFlight: 100 })
  const routes = new Set([route])
  route.baseline.weight = 8
  for (const latencyMs of [400 - gapMs, 400 + gapMs]) route.count(cohortOf(0, 25, latencyMs))
  route.closeTick(200, 200)
  const reading = readingOf(routes)
  const window = new ThroughputWindow(routes)
  window.add(reading, { throttled: true, waiting: [] }, 200)
  expect(secondLook({ routes, limit: 100, reading, throughputRatio: 1 }, window, paced)).toBe(finding)
})

/** 100 calls are running on a route that has had one batch, and 50 others have all been answered alike. */
function mostlyRunning(meanMs, latencyMs) {
  const route = Object.assign(routeOf('item', meanMs), { inFlight: 100 })
  const routes = new Set([route])
  route.baseline.weight = 8
  route.count(cohortOf(0, 50, latencyMs))
  route.closeTick(200, 200)
  const reading = readingOf(routes)
  const window = new ThroughputWindow(routes)
  window.add(reading, { throttled: true, waiting: [] }, 200)
  return { route, routes, reading, window }
}

test.each([
  [5, 5, 'long-tail'],
  [5, 14, 'calls-late'],
  [100, 100, 'calls-late'],
])('with a baseline of %i ms, answers of %i ms beside far more running calls are %s', (meanMs, latencyMs, finding) => {
  const { routes, reading, window } = mostlyRunning(meanMs, latencyMs)
  expect(secondLook({ routes, limit: 100, reading, throughputRatio: 1 }, window, true)).toBe(finding)
})

test.each([
  [5, true],
  [100, false],
])('a long tail behind answers of %i ms, none of whose slow calls has ended, is a cache: %s', (meanMs, cached) => {
  const { route, routes, window } = mostlyRunning(meanMs, meanMs)
  raiseBaselines(routes, window, 200)
  expect(mayBeCached(route.baseline)).toBe(cached)
})
