import { expect, test, vi } from 'vitest'
import { Bottleneck } from '../../../src/shedding/limit/bottleneck.ts'
import { markBystanders } from '../../../src/shedding/limit/bystanders.ts'
import { Pacer } from '../../../src/shedding/limit/pacer.ts'
import { isPause } from '../../../src/shedding/limit/pause.ts'
import { Step } from '../../../src/shedding/limit/step.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { GROUPING, TICK_MS } from '../../../src/shedding/tuning.ts'
import { cohortOf, keepBusy, routeOf } from '../support.ts'

const TICK = { nowMs: 0, elapsedMs: TICK_MS, gateways: 1, mode: 'enforcing', turnMs: 0 }
const PRESSING = { throttled: true, waiting: [3], heldRank: 3 }

function path(name, meanMs, inFlight, late = 0, rank = 0) {
  const route = Object.assign(routeOf(`GET /${name} ${rank} all`, meanMs), { inFlight, late, rank })
  route.answers.perMs = (inFlight - late) / meanMs
  return route
}

function marked(...routes) {
  markBystanders(new Set(routes))
  return routes
}

const flooded = () => path('item', 50, 30, 25, 1)
const isBystander = (...routes) => marked(...routes)[0].bystander

test('a busy route is a bystander beside a late one, unless it has been seen to queue', () => {
  const report = path('report', 1000, 100)
  expect(isBystander(report, path('item', 50, 5))).toBe(false)
  expect(isBystander(report, flooded())).toBe(true)
  report.evidence.behind = GROUPING.behindEvidence
  expect(isBystander(report, flooded())).toBe(false)
})

test('a class that is on time by chance is no bystander of its own path', () => {
  expect(isBystander(path('item', 50, 20), flooded())).toBe(false)
})

test('paths with few calls are bystanders only if they are on time together', () => {
  const many = (count, late) => Array.from({ length: count }, (_, index) => path(`page${index}`, 1000, 2, late))
  expect(isBystander(...many(10, 0), flooded())).toBe(true)
  expect(isBystander(...many(10, 1), flooded())).toBe(false)
  expect(isBystander(...many(2, 0), flooded())).toBe(false)
  expect(isBystander(path('report', 1000, 20, 0, 2), ...many(10, 1), flooded())).toBe(true)
})

test.each([
  [true, 108],
  [false, 308],
])("when the late routes' latency rises (%s), a bystander's 100 workers make a limit of %i", (rising, limit) => {
  const routes = marked(Object.assign(path('report', 1000, 100), { peakWorkers: 100 }), flooded())
  const pacer = new Pacer()
  pacer.update(new Set(routes), { ...readingOf(routes), rising }, PRESSING, TICK)
  expect(pacer.limit).toBeCloseTo(limit, 0)
})

test('a queue is suspected after a few latencies of the late routes, however slow a bystander is', () => {
  const routes = marked(path('report', 4000, 100), flooded())
  expect(new Step(130, 0).judge(130, new Set(routes), readingOf(routes), 3, { ...TICK, nowMs: 200 })).toBe('queue')
})

test("a bystander's long tail does not hide that the others' latency rises", () => {
  const [report, item] = marked(path('report', 1000, 100), flooded())
  for (let index = 0; index < 20; index++) {
    report.count(cohortOf(200 * index, 5, index % 2 === 0 ? 4000 : 1600))
    item.count(cohortOf(50 * index, 1, 100 + 20 * index))
  }
  expect(readingOf([report, item]).rising).toBe(true)
})

test("a bystander's answers do not hide a pause of the others", () => {
  const [report, item] = marked(path('report', 1000, 100, 10), flooded())
  Object.assign(report.pace, { usualPerMs: 0.1, lateMs: 500, answered: 50 })
  Object.assign(item.pace, { usualPerMs: 0.1, lateMs: 500 })
  expect(isPause([report, item], 1)).toBe(true)
})

test.each([
  [40, { name: 'suspected', limit: 85 }],
  [20, { name: 'probing' }],
])('after a second look at 30 late calls beside %i on time, the state is %o', (inFlight, expected) => {
  const [report, item] = [path('report', 100, inFlight), flooded()]
  const changed = vi.fn()
  const bottleneck = new Bottleneck(1, { name: 'suspected', limit: 30 + inFlight }, { changed })
  for (const route of [report, item]) bottleneck.routes.add(route)
  keepBusy(report, inFlight)
  keepBusy(item, 5, 30)
  for (const nowMs of [50, 100]) bottleneck.update(PRESSING, { ...TICK, nowMs, heardMs: nowMs })
  expect(bottleneck.state).toMatchObject(expected)
  expect(changed).toHaveBeenLastCalledWith(expect.objectContaining({ state: expected.name, reason: 'calls-late' }))
})
