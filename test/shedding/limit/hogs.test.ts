import { expect, test } from 'vitest'
import { harmAtMost, shortfalls } from '../../../loadtest/simulator/checks.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { Grouping } from '../../../src/shedding/limit/grouping.ts'
import { Pacer } from '../../../src/shedding/limit/pacer.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { RouteStats } from '../../../src/shedding/measure/route-stats.ts'
import { cohortOf, routeOf } from '../support.ts'

/** A critical route has had no answer for 200 ms, while one in a bottleneck of its own has 100 calls in flight. */
function stage({ rank = 3, harmlessInFlight = 0, answersPerMs = 0, pace = { paused: true }, state } = {}) {
  const grouping = new Grouping(() => {})
  const item = Object.assign(routeOf('item', 20), { inFlight: 10, late: 10 })
  const report = Object.assign(new RouteStats('report', rank, 0), { inFlight: 100, harmlessInFlight })
  Object.assign(item.pace, { usualPerMs: 0.2, lateMs: 200, ...pace })
  item.answers.perMs = answersPerMs
  const [victim, home] = [item, report].map((route) => {
    const bottleneck = grouping.add((route === item && state) || { name: 'open', pacer: new Pacer(400) })
    grouping.move(route, bottleneck)
    return Object.assign(bottleneck, { reading: readingOf([route]), troubledMs: Infinity })
  })
  const regroup = (nowMs) => grouping.regroup({ nowMs, elapsedMs: 50, gateways: 1 })
  return { grouping, item, report, victim, home, regroup }
}

test.each([
  ['has multiplied', 100, {}],
  ['has multiplied while the quick route is only late', 400, { pace: {} }],
  ['has multiplied while the quick route has long been late', 100, { pace: { lateMs: 600 } }],
  ['has multiplied while the quick route is stalled', 400, { state: { name: 'stalled', sinceMs: 0, limit: 8 } }],
  ['had as many calls before', 400, { harmlessInFlight: 90 }],
  ['is of as high a class', 400, { rank: 0 }],
  ['has multiplied, but so have the quick answers', 400, { answersPerMs: 0.4 }],
])('a route that %s is left a limit of %i', (_, limit, options) => {
  const { home, regroup } = stage(options)
  regroup(0)
  expect(home.limit).toBe(limit)
})

test.each([
  ['is answered while the quick route stays late', { answered: 5, ends: false }, true],
  ['is not answered either', { answered: 0, ends: false }, false],
  ['is answered as the pause ends', { answered: 5, ends: true }, false],
])('a suspect that %s', (_, { answered, ends }, joins) => {
  const { grouping, item, report, victim, regroup } = stage()
  report.count(cohortOf(0, answered, 1000))
  regroup(0)
  if (ends) victim.reading = readingOf([Object.assign(item, { late: 0 })])
  regroup(1000)
  expect(grouping.of(report) === victim).toBe(joins)
})

test('a suspect that proves long stays with its victim', () => {
  const { grouping, report, victim, regroup } = stage()
  grouping.move(report, victim)
  regroup(0)
  expect(report.blame).toBeDefined()
})

test('the delay that a suspect may be causing does not become the baseline of its victim', () => {
  const { item, victim, regroup } = stage()
  regroup(0)
  const tick = (nowMs) => ({ nowMs, heardMs: nowMs, elapsedMs: 50, gateways: 1 })
  item.pace.lateMs = 2000
  item.sample(cohortOf(0, 20, 900))
  victim.update({ throttled: false, waiting: [] }, tick(1000))
  expect(item.baseline.meanMs).toBe(20)
})

test('a roomy service that turns slower just as a slow route of the same class arrives loses little', () => {
  const service = { workers: 5000, sigma: 0.3, serviceMs: { item: 20, report: 3000 } }
  const serviceEvents = [{ at: 6.5, service: { addedMs: 400 } }]
  const traffic = [
    { priority: 'interactive', rps: 100 },
    { priority: 'interactive', route: 'report', rps: 80, from: 6, timeoutMs: 8000 },
  ]
  const run = simulate({ seconds: 20, timeoutMs: 1500, service, serviceEvents, traffic }, 1)
  expect(shortfalls([harmAtMost([6, 20], {}, 5)], run)).toEqual([])
})
