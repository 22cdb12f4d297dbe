import { expect, test } from 'vitest'
import { PriorLatency } from '../../../src/shedding/limit/prior-latency.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { ThroughputWindow } from '../../../src/shedding/measure/throughput-window.ts'
import { cohortOf, routeOf } from '../support.ts'

/** A route of 100 ms had 100 calls in flight, and 100 answers a second. Then it was cut to 30 for `cutMs`. */
function probe({ latencyMs = 1000, perSecond = 30, cutMs = 1000, queueLikely = false, collapsed, unseen = [] } = {}) {
  const route = Object.assign(routeOf('item', 100), { inFlight: 100 })
  const routes = new Set([route, ...unseen])
  const before = new ThroughputWindow(routes)
  route.count(cohortOf(0, 100, 1000))
  before.add(readingOf(routes), { throttled: true, waiting: [] }, 1000)
  const prior = new PriorLatency(routes, before, { collapsed, latenciesMs: new Map() }, queueLikely)
  Object.assign(route, { news: new Sample(0), probed: new Sample(1000) })
  route.count(cohortOf(1000, (perSecond * cutMs) / 1000, latencyMs))
  const nowMs = 1000 + cutMs
  const [cut, tick] = [
    { cut: 30, draining: false },
    { elapsedMs: cutMs, heardMs: nowMs, nowMs },
  ]
  prior.update(cut, tick)
  const persists = prior.persists(cut, tick)
  return { prior, route, persists }
}

test.each([
  ['take as long as before', true, {}],
  ['are three times quicker', false, { latencyMs: 300 }],
  ['take as long, while as many are answered', false, { perSecond: 100 }],
  ['take as long, but only for the length of a short pause', false, { cutMs: 200 }],
  ['take as long, while most of the earlier calls are lost', false, { collapsed: true }],
  ['take as long for 400 ms', true, { cutMs: 400 }],
  ['take as long for 400 ms, where a queue was likely', false, { queueLikely: true, cutMs: 400 }],
  ['take as long for a second, where a queue was likely', true, { queueLikely: true }],
])("a probe's calls that %s show no queue: %s", (_, expected, options) => {
  expect(probe(options).persists).toBe(expected)
})

test('the latency from before becomes the baseline, and a route with no answer is measured anew', () => {
  const unseen = routeOf('report', 50)
  const { prior, route } = probe({ unseen: [unseen] })
  route.pace.rose = true
  prior.adopt(2000)
  expect(route.pace.rose).toBe(false)
  expect([route.baseline.meanMs, unseen.baseline.known]).toEqual([1000, false])
})
