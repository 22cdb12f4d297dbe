import { expect, test } from 'vitest'
import { Capacity } from '../../../src/shedding/limit/capacity.ts'
import { afterProbe, startProbing } from '../../../src/shedding/limit/probing.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

/** 100 calls were in flight, of which the answers explain four. */
const BEFORE = { meanInFlight: 100, estimatedWorkers: 4, crowding: 25, countsOf() {}, latenciesMs: new Map() }
const RESULT = { latenciesMs: new Map(), inflation: 1, delayMs: 0, concurrency: 30, confirms: false, latency: 'held' }

function after(result, { queued = true, helped, capacity, cut = 30, routes = [], inFlightBefore = 100, before } = {}) {
  const state = { probe: { cut }, helped, inFlightBefore, before: { ...BEFORE, ...before, queuedBeside: () => queued } }
  return afterProbe({ ...state, sinceMs: 0, rejected: 0, capacity }, { ...RESULT, ...result }, new Set(routes), 1000)[0]
}

test('a probe whose own calls are lost cuts deeper, although latency did not fall', () => {
  expect(after({ collapsed: true }).probe.cut).toBe(19)
})

test.each([
  ['fell in this cut', { latency: 'fell', confirms: true }, false, 'limited'],
  ['fell in an earlier cut', {}, true, 'limited'],
  ['fell, but is what the calls in flight showed', { inflation: 24 }, true, 'open'],
  ['could not be compared', { latency: 'unknown', confirms: true }, false, 'open'],
])(
  'when the answers before a first probe showed no queue, and latency %s, the state is %s',
  (_, result, helped, name) => {
    expect(after(result, { queued: false, helped }).name).toBe(name)
  },
)

test.each([
  [20, 10, 1000],
  [2, 260, 545],
])(
  'with %i calls of each path in a probe that found one slower, unsampled classes take %i and %i ms',
  (count, ...ms) => {
    const [item, report] = [
      ['item', 10],
      ['report', 50],
    ].map(([path, meanMs]) => ['critical', 'bulk'].map((priority) => routeOf(`GET /${path} ${priority} all`, meanMs)))
    const latenciesMs = new Map([
      [item[0], 10],
      [report[0], 1000],
    ])
    for (const [route, latencyMs] of latenciesMs) {
      route.probed = new Sample(0)
      route.probed.add(cohortOf(0, count, latencyMs))
    }
    after({ latenciesMs, inflation: 26, delayMs: 495 }, { routes: [...item, ...report] })
    expect([item[1].baseline.meanMs, report[1].baseline.meanMs]).toEqual(ms)
  },
)

test.each([
  ['quicker', 8, 60, 120],
  ['slower', 8, 150, 200],
  ['as quick as cache hits', 8, 2, 50],
  ['too few', 7, 60, 200],
])(
  "where a probe's calls to a crowd are %s, %i of %i ms, an unsampled guess of 200 ms becomes %i",
  (_, calls, ms, next) => {
    const guessOf = (path, meanMs, inCrowd = true) => {
      const route = Object.assign(routeOf(path, meanMs), { inCrowd, probed: new Sample(0) })
      route.baseline.weight = 1
      return route
    }
    const sampled = Array.from({ length: calls }, (_, index) => guessOf(`GET /${index}`, 100))
    for (const { probed } of sampled) probed.add(cohortOf(0, 1, ms))
    const unsampled = [guessOf('GET /crowded', 200), guessOf('GET /alone', 200, false), guessOf('GET /trusted', 200)]
    unsampled[2].baseline.weight = 8
    after({ confirms: true }, { routes: [...sampled, ...unsampled] })
    expect(unsampled.map(({ baseline }) => baseline.meanMs)).toEqual([next, 200, 200])
  },
)

test('a deeper cut remembers that latency fell', () => {
  expect(after({ latency: 'fell' }).helped).toBe(true)
})

test.each([
  [8, 2, 2],
  [8, 0.1, 1],
  [8, 12, 8],
  [0.5, 0.1, 0.5],
])('a first probe takes a spread of %d, after calls with one of %d, to %d', (usual, spread, next) => {
  const route = routeOf('item', 20, usual)
  startProbing({ routes: new Set([route]), reading: {} }, { ...BEFORE, spread }, 'calls-late', 0)
  expect(route.baseline.spread).toBe(next)
})

test('a known capacity outlasts a probe that finds no queue', () => {
  const capacity = new Capacity(60, 0)
  expect(after({}, { queued: false, capacity })).toEqual({ name: 'limited', capacity })
})

test('a known capacity ends with a probe that finds no queue and far slower calls', () => {
  expect(after({ inflation: 5 }, { queued: false, capacity: new Capacity(60, 0) }).name).toBe('open')
})

test('a known capacity gets a second look if calls are far slower, but a cut did lower their latency', () => {
  expect(after({ inflation: 5 }, { queued: false, helped: true, capacity: new Capacity(60, 0) }).name).toBe('suspected')
})

test.each([
  [true, 1, 0.01, 25, true],
  [false, 2.5, 0.01, 25, true],
  [false, 1, 0.01, 1.3, true],
  [true, 2.5, 0.01, 25, false],
  [true, 2.5, 0.2, 25, true],
  [true, 2.5, 0.2, 2, false],
])(
  'with latency rising %s, %d times the usual answers, a spread of %d and crowding of %d, a probe may end early: %s',
  (rising, throughputRatio, spread, crowding, may) => {
    const probed = { routes: new Set(), reading: { rising, delayMs: 500, unloadedMs: 20, spread: 0.25 } }
    const before = { ...BEFORE, throughputRatio, spread, crowding }
    expect(startProbing(probed, before, 'calls-late', 0).prior !== undefined).toBe(may)
  },
)

test('behind a cache, whose hits pass a queue by, a wide spread is no sign of a slowdown', () => {
  const probed = { routes: new Set(), reading: { rising: true, delayMs: 500, unloadedMs: 20, spread: 3 } }
  expect(startProbing(probed, { ...BEFORE, throughputRatio: 2.5, spread: 3 }, 'calls-late', 0).prior).toBeUndefined()
})

test('a service has fewer workers than a cut that still left a queue, whatever a guessed baseline says', () => {
  const deeper = after({ latency: 'fell', concurrency: 12 }, { cut: 12 })
  const setting = { cut: deeper.probe.cut, inFlightBefore: deeper.inFlightBefore, before: { estimatedWorkers: 36 } }
  expect(after({ latency: 'fell', confirms: true }, setting).capacity.workers).toBe(12)
})

test('a service has at least the workers of a cut that no longer lowered latency', () => {
  expect(after({}).capacity.workers).toBe(30)
})

test.each([
  ['far less work, as in a slow spell or with hung calls', 4, true, 60],
  ['a little less work', 27, true, 27],
  ['far less work, and no probe ever found them', 4, false, 4],
])(
  'a prompt probe of 30 slots of a service with 60 workers, after a span of %s',
  (_, estimatedWorkers, probed, next) => {
    const capacity = new Capacity(60, 0, { probed })
    expect(after({ confirms: true }, { capacity, before: { estimatedWorkers } }).capacity.workers).toBe(next)
  },
)

test.each([
  [3, 2],
  [2, 1],
])('while latency falls, a cut to %i slots is followed by one to %i', (cut, next) => {
  expect(after({ latency: 'fell', concurrency: cut }, { cut }).probe.cut).toBe(next)
})

test.each([
  [false, 'suspected'],
  [true, 'limited'],
])('after a first probe that finds a queue and far slower calls, with streams %s, the state is %s', (streams, name) => {
  const routes = [Object.assign(routeOf('item', 20), { streams })]
  expect(after({ inflation: 5 }, { routes }).name).toBe(name)
})

test("clients that give up on calls from before a first probe do not count as a route's losses", () => {
  const route = routeOf('item', 20)
  startProbing({ routes: new Set([route]), reading: { delayMs: 500 } }, BEFORE, 'calls-late', 1000)
  for (const stampMs of [900, 1000]) route.count(cohortOf(stampMs, 0, 0, { ended: 5, dropped: 5 }))
  expect(route.dropped).toBe(5)
})

test('one busy window does not count as more load, if no more has been answered since calls turned late', () => {
  const route = routeOf('item', 20)
  Object.assign(route.pace, { usualPerMs: 0.05, lateMs: 4000, answered: 180 })
  const probed = { routes: new Set([route]), reading: { rising: true, delayMs: 500, spread: 0.25 } }
  expect(startProbing(probed, { ...BEFORE, throughputRatio: 1.4 }, 'calls-late', 0).prior).toBeDefined()
})

test('a probe may end early although no baseline is trusted', () => {
  const probed = { routes: new Set(), reading: { delayMs: undefined }, capacity: new Capacity(60, 0) }
  expect(startProbing(probed, BEFORE, 'capacity-changed', 0).prior).toBeDefined()
})

test('a probe that left a flooded route queueing cuts deeper, and compares each route with itself', () => {
  const route = Object.assign(routeOf('search', 50), { inFlight: 1 })
  const { probe } = after({ stillQueued: true, latenciesMs: new Map([[route, 500]]) })
  const routes = new Set([route])
  const resultAt = (nowMs) => probe.result(routes, readingOf(routes), false, { nowMs, heardMs: nowMs })
  resultAt(1000)
  route.count(cohortOf(1000, 100, 200))
  expect(resultAt(2000).latency).toBe('fell')
})

test.each([
  [false, true],
  [true, false],
])('where calls are streams: %s, a first probe may end early: %s', (streams, early) => {
  const routes = new Set([Object.assign(routeOf('chat', 300), { streams })])
  expect(startProbing({ routes, reading: {} }, BEFORE, 'calls-late', 0).prior !== undefined).toBe(early)
})

test('calls that were lost in the queue before a first probe do not count against their route after it', () => {
  const route = routeOf('item', 20)
  const lose = (stampMs) => route.count(cohortOf(stampMs, 0, 0, { ended: 10, dropped: 10, droppedMs: 10_000 }))
  lose(0)
  after({ confirms: true }, { routes: [route] })
  lose(100)
  expect(route.dropped).toBe(0)
  lose(1000)
  expect(route.dropped).toBe(10)
})

test.each([
  ['of the same path', 'item', 280, 520, 400],
  ['whose own calls were quicker', 'item', 280, 300, 280],
  ['that is close to it', 'item', 350, 520, 350],
  ['of another path', 'search', 280, 520, 280],
])('whether a probed class of 400 ms raises the baseline of one %s', (_, path, meanMs, latencyMs, expected) => {
  const [probed, other] = [routeOf('GET /item critical all', 400), routeOf(`GET /${path} bulk all`, meanMs)]
  const setting = {
    routes: [probed, other],
    capacity: new Capacity(60, 0),
    before: { latenciesMs: new Map([[other, latencyMs]]) },
  }
  after({ confirms: true, latenciesMs: new Map([[probed, 400]]) }, setting)
  expect(other.baseline.meanMs).toBe(expected)
})
