import { expect, test } from 'vitest'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { Capacity } from '../../../src/shedding/limit/capacity.ts'
import { Grouping } from '../../../src/shedding/limit/grouping.ts'
import { Pacer } from '../../../src/shedding/limit/pacer.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

const TICK = { nowMs: 0, elapsedMs: 50, gateways: 1 }
const STATES = {
  open: () => ({ name: 'open', pacer: new Pacer() }),
  probing: () => ({ name: 'probing', probe: { cut: 10 }, capacity: undefined }),
  limited: () => ({ name: 'limited', capacity: new Capacity(10, 0) }),
}

/** A route of 20 ms that is answered 200 times a second. */
function answeredIn(key, latencyMs) {
  const route = routeOf(key, 20)
  route.answers.perMs = 0.2
  route.answeredMs.perMs = 0.2 * latencyMs
  return route
}

function add(grouping, state, routes) {
  const bottleneck = grouping.add(STATES[state]())
  for (const route of routes) grouping.move(route, bottleneck)
  return Object.assign(bottleneck, { reading: readingOf(routes), troubledMs: 0 })
}

test.each([
  ['stops answering', 'open', true],
  ['stops answering', 'limited', false],
  ['loses its clients', 'limited', true],
  ['loses its clients', 'probing', false],
])('a route that %s beside prompt ones, in a bottleneck that is %s, is set apart: %s', (fault, state, apart) => {
  const grouping = new Grouping(() => {})
  const [prompt, silent] = [answeredIn('prompt', 20), routeOf('silent', 20)]
  Object.assign(silent, fault === 'stops answering' ? { late: 20, inFlight: 20 } : { dropped: 20 })
  Object.assign(silent.pace, { usualPerMs: 0.1, lateMs: 500 })
  add(grouping, state, [prompt, silent])
  grouping.regroup(TICK)
  expect(grouping.of(silent) !== grouping.of(prompt)).toBe(apart)
})

test.each([
  ['a pause', 200, 2],
  ['a queue that lasts', 1000, 1],
])('when %s delays two bottlenecks alike for %i ms, %i remain', (_, lateMs, remaining) => {
  const grouping = new Grouping(() => {})
  const search = Object.assign(answeredIn('search', 120), { inFlight: 30, late: 30 })
  Object.assign(search.pace, { usualPerMs: 0.2, lateMs, answered: 0.2 * lateMs })
  add(grouping, 'limited', [search]).explainedMs = -lateMs
  add(grouping, 'open', [Object.assign(answeredIn('item', 120), { inFlight: 24 })])
  grouping.regroup(TICK)
  expect(grouping.bottlenecks.size).toBe(remaining)
})

test('the calls that a route can have in flight without harm are not forgotten during an overload', () => {
  const grouping = new Grouping(() => {})
  const poll = Object.assign(routeOf('poll', 30_000), { harmlessInFlight: 20, inFlight: 15 })
  add(grouping, 'open', [poll])
  grouping.regroup(TICK)
  expect(poll.harmlessInFlight).toBe(20)
  grouping.regroup({ ...TICK, nowMs: 50 })
  expect(poll.harmlessInFlight).toBeLessThan(20)
})

test('in calm, it is forgotten that a route was behind a queue', () => {
  const grouping = new Grouping(() => {})
  const route = answeredIn('item', 20)
  add(grouping, 'open', [route])
  route.evidence.behind = 5
  grouping.regroup(TICK)
  expect(route.evidence.behind).toBe(5)
  grouping.regroup({ ...TICK, nowMs: 60_000 })
  expect(route.evidence.behind).toBe(0)
})

test('routes that were set apart come together again once the overload has long passed', () => {
  const scenario = {
    seconds: 110,
    service: { workers: 1000, serviceMs: { item: 20, search: 1 } },
    dependencies: { index: { workers: 5, serviceMs: { search: 50 } } },
    traffic: [...mix(50), ...mix(30, { route: 'search' }), ...mix(300, { route: 'search', from: 5, to: 15 })],
  }
  const counts = []
  simulate(scenario, 1, ({ fleet }) => counts.push(fleet.shedding.status(false)[0].bottlenecks.length))
  expect(Math.max(...counts)).toBeGreaterThan(1)
  expect(counts.at(-1)).toBe(1)
})

test('routes that keep leaving a suspected bottleneck do not put off its probe', () => {
  const grouping = new Grouping(() => {})
  const route = Object.assign(answeredIn('queued', 200), { inFlight: 40 })
  const bottleneck = add(grouping, 'open', [route])
  bottleneck.suspect('merged')
  route.count(cohortOf(0, 10, 200))
  for (let nowMs = 50; nowMs < 1000 && bottleneck.state.name === 'suspected'; nowMs += 50) {
    bottleneck.update({ throttled: true, waiting: [] }, { ...TICK, nowMs, heardMs: nowMs, turnMs: 0 })
    bottleneck.split(nowMs)
  }
  expect(bottleneck.state.name).toBe('probing')
})

test.each([
  ['open', 2],
  ['probing', 1],
])('a route that proves long in a bottleneck that is %s leaves %i', (state, bottlenecks) => {
  const grouping = new Grouping(() => {})
  const report = routeOf('report', 2000)
  report.baseline.weight = 8
  add(grouping, state, [answeredIn('item', 20), report])
  grouping.regroup(TICK)
  expect(grouping.bottlenecks.size).toBe(bottlenecks)
})

test.each([
  [500, false],
  [3000, true],
])('a route whose calls in a probe are unanswered after %i ms is set apart: %s', (nowMs, apart) => {
  const grouping = new Grouping(() => {})
  const [prompt, hung] = [answeredIn('prompt', 20), routeOf('hung', 20)]
  add(grouping, 'probing', [prompt, hung])
  hung.probed = Object.assign(new Sample(0), { sent: 7 })
  prompt.probed = new Sample(0)
  prompt.count(cohortOf(0, 10, 20))
  grouping.regroup({ ...TICK, nowMs })
  expect(grouping.of(hung) !== grouping.of(prompt)).toBe(apart)
})

test('after a merge, the limit presses on the calls in flight', () => {
  const bottleneck = add(new Grouping(() => {}), 'open', [Object.assign(answeredIn('item', 20), { inFlight: 100 })])
  bottleneck.suspect('merged')
  expect(bottleneck.limit).toBeLessThan(100)
})

test.each([
  ['stalled', 'quick', {}],
  ['suspected', 'quick', { hung: true }],
  ['open', 'hung', { hung: true }],
])('a bottleneck that is %s with no answers is not merged with the %s one', (state, _, fault) => {
  const grouping = new Grouping(() => {})
  const silent = Object.assign(routeOf('report', 20), { inFlight: 50, late: 50 }, fault)
  const quick = Object.assign(answeredIn('item', 20), { inFlight: 20, late: state === 'open' ? 20 : 0 })
  for (const { pace } of [silent, quick]) Object.assign(pace, { usualPerMs: 0.2, lateMs: 1000 })
  const states = { [state === 'open' ? 'item' : 'report']: { name: state === 'open' ? 'suspected' : state, limit: 8 } }
  for (const route of [silent, quick]) {
    const bottleneck = grouping.add(states[route.key] ?? STATES.open())
    grouping.move(route, bottleneck)
    Object.assign(bottleneck, { reading: readingOf([route]), troubledMs: 0, explainedMs: -1000 })
  }
  grouping.regroup(TICK)
  expect(grouping.of(silent)).not.toBe(grouping.of(quick))
})

test('a route that is set apart as silent counts as hung until it is answered', () => {
  const grouping = new Grouping(() => {})
  const silent = Object.assign(routeOf('silent', 20), { dropped: 20 })
  add(grouping, 'open', [answeredIn('prompt', 20), silent])
  grouping.regroup(TICK)
  expect(silent.hung).toBe(true)
  silent.count(cohortOf(0, 1, 20))
  expect(silent.hung).toBe(false)
})

test('a probe that lost the calls of one path sets it apart, and sets no limit', () => {
  const grouping = new Grouping(() => {})
  const [prompt, hung] = [routeOf('item', 20), routeOf('report', 20)]
  const bottleneck = add(grouping, 'probing', [prompt, hung])
  for (const route of [prompt, hung]) route.probed = new Sample(0)
  prompt.count(cohortOf(0, 10, 20))
  hung.count(cohortOf(0, 0, 0, { sent: 2, ended: 2, dropped: 2, droppedMs: 2000 }))
  expect(grouping.regroupAfterProbe(bottleneck, { inflation: 1 }, { ...TICK, nowMs: 1000 })).toBe(true)
  expect([...bottleneck.routes]).toEqual([prompt])
})

test.each([
  ['open', 'open'],
  ['limited', 'suspected'],
])('a route that hangs in a bottleneck that is %s gets one that is %s, and stays there in calm', (state, next) => {
  const grouping = new Grouping(() => {})
  const [prompt, hung] = [answeredIn('prompt', 20), Object.assign(routeOf('hung', 20), { dropped: 20 })]
  add(grouping, state, [prompt, hung])
  grouping.regroup(TICK)
  const apart = grouping.of(hung)
  expect(apart.state.name).toBe(next)
  grouping.regroup({ ...TICK, nowMs: 60_000 })
  expect(grouping.of(hung)).toBe(apart)
})

test('a suspected bottleneck takes in an open one that is as delayed', () => {
  const grouping = new Grouping(() => {})
  const [quick, slow] = [answeredIn('quick', 200), answeredIn('slow', 200)].map((route) =>
    Object.assign(route, { inFlight: 40 }),
  )
  const suspect = add(grouping, 'open', [quick])
  suspect.suspect('calls-late')
  quick.pace.usualPerMs = 0.2
  add(grouping, 'open', [slow])
  grouping.regroup(TICK)
  expect([...suspect.routes]).toEqual([quick, slow])
})

test.each([
  [15, false],
  [100, true],
])('a delay of %i ms that a probe leaves, and that another bottleneck has too, merges them: %s', (delayMs, merged) => {
  const grouping = new Grouping(() => {})
  const [probed, other] = ['search', 'item'].map((key) => Object.assign(answeredIn(key, 20 + delayMs), { inFlight: 2 }))
  add(grouping, 'open', [other])
  const result = { latency: 'held', delayMs, inflation: 1 + delayMs / 20 }
  grouping.regroupAfterProbe(add(grouping, 'probing', [probed]), result, TICK)
  expect(grouping.of(probed) === grouping.of(other)).toBe(merged)
})

test.each([1, 2, 3])(
  'a flood of a new slow route during an overload is found to take the workers, on seed %i',
  (seed) => {
    const service = { workers: 20, serviceMs: { item: 50, report: 2000 }, sigma: 0.3 }
    const flood = { priority: 'bulk', route: 'report', rps: 60, from: 6, timeoutMs: 10_000 }
    const { requests } = simulate(
      { seconds: 26, service, traffic: [...mix(200), ...mix(300, { from: 2 }), flood] },
      seed,
    )
    const late = requests.filter(({ atMs, stream }) => atMs > 21_000 && stream.priority === 'critical')
    expect(new Set(late.map(({ result }) => result))).toEqual(new Set(['served']))
  },
)

test.each([
  [6, true],
  [40, false],
])('beside a limit with %i calls in flight on 4 workers, polls count as harmless: %s', (inFlight, harmless) => {
  const grouping = new Grouping(() => {})
  const polls = Object.assign(routeOf('poll', 5000), { inFlight: 100 })
  add(grouping, 'limited', [Object.assign(answeredIn('item', 30), { inFlight })])
  add(grouping, 'open', [polls]).troubledMs = -1
  grouping.regroup(TICK)
  expect(polls.harmlessInFlight > 0).toBe(harmless)
})

test.each([
  ['guessed', 1, 2000, false],
  ['far exceeded', 100, 8000, false],
  ['measured', 100, 2000, true],
])('a prompt route leaves a slow one that is blamed only if its baseline holds: %s', (_, weight, latestMs, leaves) => {
  const grouping = new Grouping(() => {})
  const [item, report] = [answeredIn('item', 20), routeOf('report', 2000)]
  report.baseline.weight = weight
  Object.assign(report, { inFlight: 80, late: 10 }).answers.perMs = 80 / latestMs
  report.answeredMs.perMs = 80
  add(grouping, 'limited', [item, report])
  grouping.regroup(TICK)
  item.evidence.outside = 5
  grouping.regroup(TICK)
  expect([grouping.of(item) !== grouping.of(report), item.evidence.outside]).toEqual([leaves, 0])
})
