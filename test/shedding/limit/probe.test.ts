import { expect, test } from 'vitest'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { Probe } from '../../../src/shedding/limit/probe.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([
  [0.1, 8],
  [1, 87],
])('with one slot and a spread of %d, a probe takes %i calls', (spread, wanted) => {
  const route = Object.assign(routeOf('item', 500, spread), { inFlight: 1 })
  const routes = new Set([route])
  const probe = new Probe(1, undefined, 0)
  let calls = 0
  for (let nowMs = 0; !probe.result(routes, readingOf(routes), true, { nowMs, heardMs: nowMs }); nowMs += 500) {
    route.count(cohortOf(nowMs, 1, 500))
    calls++
  }
  expect(calls).toBe(wanted)
})

test('a full service that turns slower and has room is cut once, and no deeper', () => {
  const service = { workers: 20, serviceMs: { item: 200 }, sigma: 0.1 }
  const serviceEvents = [{ at: 20, service: { workers: 2000, slowBy: 8 } }]
  const events = []
  simulate({ seconds: 40, timeoutMs: 10_000, service, serviceEvents, traffic: mix(150) }, 1, ({ fleet }, second) => {
    for (const { reason } of fleet.events.splice(0)) if (second > 20) events.push(reason)
  })
  expect(events).toContain('capacity-changed')
  expect(events).not.toContain('latency-falling')
})

test("a probe waits for a cached route's misses", () => {
  const route = Object.assign(routeOf('item', 50, 10), { inFlight: 5 })
  const routes = new Set([route])
  const probe = new Probe(5, undefined, 0)
  const resultAt = (nowMs) => probe.result(routes, readingOf(routes), true, { nowMs, heardMs: nowMs })
  resultAt(0)
  route.count(cohortOf(0, 190, 2, { sent: 200 }))
  expect([50, 500].map(resultAt)).toEqual([undefined, undefined])
  route.count(cohortOf(0, 10, 1000, { sent: 0 }))
  expect(resultAt(1000).confirms).toBe(true)
})

test('a probe whose excess never drains still waits for calls of its own', () => {
  const route = Object.assign(routeOf('item', 50), { inFlight: 100 })
  const routes = new Set([route])
  const probe = new Probe(30, undefined, 0)
  const resultAt = (nowMs) => probe.result(routes, readingOf(routes), false, { nowMs, heardMs: nowMs })
  expect([10_050, 15_000].map(resultAt)).toEqual([undefined, undefined])
  expect(resultAt(20_100)).toBeDefined()
})

test.each([
  ['has been flooded', true, 20, true],
  ['has had its usual calls', false, 20, false],
  ['is as slow as the rest', true, 200, false],
])('quick calls in a probe beside a late route that %s', (_, surged, quickMs, stillQueued) => {
  const [quick, late] = [routeOf('item', 20), Object.assign(routeOf('search', 50), { inFlight: 30, late: 30 })]
  late.pace.surged = surged
  late.count(cohortOf(-500, 10, 500))
  late.closeTick(200, 0)
  const routes = new Set([quick, late])
  const probe = new Probe(30, undefined, 0)
  const resultAt = (nowMs) => probe.result(routes, readingOf(routes), false, { nowMs, heardMs: nowMs })
  resultAt(0)
  quick.count(cohortOf(0, 50, quickMs))
  expect(resultAt(500)).toMatchObject({ stillQueued, confirms: !stillQueued && quickMs === 20 })
})

test.each([true, false])('a surge is remembered through a moment on time if requests are held: %s', (held) => {
  const route = routeOf('search', 50)
  const learn = (onTime) => route.learn({ onTime, rising: false }, held, { elapsedMs: 50, heardMs: 0, nowMs: 0 })
  route.count(cohortOf(0, 0, 0, { sent: 100 }))
  learn(false)
  learn(true)
  expect(route.pace.surged).toBe(held)
})
