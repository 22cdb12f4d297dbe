import { expect, test } from 'vitest'
import { Bottleneck } from '../../../src/shedding/limit/bottleneck.ts'
import { Capacity } from '../../../src/shedding/limit/capacity.ts'
import { Pacer } from '../../../src/shedding/limit/pacer.ts'
import { Probe } from '../../../src/shedding/limit/probe.ts'
import { Blame } from '../../../src/shedding/measure/blame.ts'
import { LIMIT, TICK_MS } from '../../../src/shedding/tuning.ts'
import { cohortOf, routeOf } from '../support.ts'

const TICK = { elapsedMs: TICK_MS, gateways: 1, mode: 'enforcing', slowReplicasMs() {} }
const OWNER = { changed() {}, regroupAfterProbe: () => false }

/** A limited bottleneck whose route takes a second, and is usually answered 100 times in it. */
function limited() {
  const route = routeOf('item', 1000)
  const capacity = new Capacity(100, 0)
  const bottleneck = new Bottleneck(1, { name: 'limited', capacity }, OWNER)
  bottleneck.routes.add(route)
  route.answers.perMs = route.pace.usualPerMs = 0.1
  route.inFlight = 100
  let nowMs = 0
  const run = (durationMs, throttledAt) => {
    for (let index = 0; index < durationMs / TICK_MS; index++) {
      nowMs += TICK_MS
      Object.assign(route.news, cohortOf(nowMs, route.answers.perMs * TICK_MS, 1000))
      bottleneck.update({ throttled: throttledAt(index), waiting: [] }, { ...TICK, nowMs, heardMs: nowMs })
    }
  }
  return { bottleneck, route, capacity, run }
}

test('a limit outlasts a probe that held requests back for minutes', () => {
  const { bottleneck, capacity, run } = limited()
  bottleneck.enter({ name: 'probing', probe: { cut: 10, result() {} }, capacity }, 'routine-probe')
  run(3 * LIMIT.memoryMs, () => true)
  bottleneck.enter({ name: 'limited', capacity }, 'queue-confirmed')
  run(TICK_MS, () => false)
  expect(bottleneck.state.name).toBe('limited')
})

test.each([
  ['never', () => false, 'open'],
  ['half the time', (index) => index % 2 === 0, 'limited'],
])('when answers slow down under a limit that %s held requests back, the state is %s', (_, throttledAt, name) => {
  const { bottleneck, route, run } = limited()
  run(2000, throttledAt)
  Object.assign(route, { inFlight: 150, late: 150 }).answers.perMs = 0.002
  run(1300, () => true)
  expect(bottleneck.state.name).toBe(name)
})

test.each([
  ['no later call has been answered', 800, 0.1, 0],
  ['a later call has been answered', 990, 0.1, Infinity],
  ['only what may be a cache hit has passed it', 990, 4, 0],
])('with one late call, when %s', (_, answeredSentMs, spread, rank) => {
  const route = Object.assign(routeOf('item', 10, spread), { inFlight: 1, late: 1 })
  route.sentMs.answered = answeredSentMs
  const bottleneck = new Bottleneck(1, { name: 'open', pacer: new Pacer() }, OWNER)
  bottleneck.routes.add(route)
  expect(bottleneck.lateRank(1000)).toBe(rank)
})

test.each([
  [false, true],
  [true, false],
])('a suspicion just after a search (%s) may be put down to a long tail: %s', (wary, paced) => {
  const { bottleneck, run } = limited()
  bottleneck.enter({ name: 'open', pacer: { limit: 100, wary, update: () => true } }, 'no-queue')
  run(TICK_MS, () => true)
  expect(bottleneck.state).toMatchObject({ name: 'suspected', paced })
})

test.each([
  ['as a suspicion begins', () => ({ name: 'open', pacer: { limit: 100, update: () => true } })],
  ['as the excess of a probe has drained', () => ({ name: 'probing', probe: new Probe(200, undefined, 0) })],
])('a prompt route gains evidence from part of a measurement, %s', (_, stateOf) => {
  const bottleneck = new Bottleneck(1, stateOf(), OWNER)
  const [prompt, queued] = [routeOf('GET /item bulk all', 20), routeOf('GET /search bulk all', 20)]
  for (const route of [prompt, queued]) bottleneck.routes.add(route)
  prompt.count(cohortOf(0, 5, 20))
  queued.count(cohortOf(0, 10, 200))
  bottleneck.update({ throttled: true, waiting: [] }, { ...TICK, nowMs: TICK_MS, heardMs: TICK_MS })
  expect(prompt.evidence.outside).toBeGreaterThan(0)
})

test('what was learned of an allowance lasts through a search, and not into the next overload', () => {
  const bottleneck = new Bottleneck(1, { name: 'open', pacer: new Pacer() }, OWNER)
  const { allowance } = bottleneck
  bottleneck.suspect('merged')
  expect(bottleneck.allowance).toBe(allowance)
  bottleneck.enter({ name: 'open', pacer: new Pacer() }, 'load-passed')
  expect(bottleneck.allowance).not.toBe(allowance)
})

test('when routes leave, a limit that has grown since its probe falls back', () => {
  const capacity = Object.assign(new Capacity(10, 0), { workers: 80 })
  const bottleneck = new Bottleneck(1, { name: 'limited', capacity }, OWNER)
  bottleneck.split()
  expect(bottleneck.limit).toBe(16)
})

test.each([
  ['a first probe', undefined, 'open'],
  ['a probe of a known limit', new Capacity(10, 0), 'probing'],
])('prompt calls beside blamed polls, in %s', (_, capacity, name) => {
  const bottleneck = new Bottleneck(1, { name: 'probing', probe: { cut: 10, result() {} }, capacity }, OWNER)
  const item = routeOf('GET /item bulk all', 20)
  const poll = Object.assign(routeOf('GET /poll bulk all', 0), { isLong: true, blame: new Blame(100) })
  for (const route of [item, poll]) bottleneck.routes.add(route)
  item.count(cohortOf(0, 10, 20))
  item.closeTick(TICK_MS, TICK_MS)
  bottleneck.update({ throttled: true, waiting: [] }, { ...TICK, nowMs: TICK_MS, heardMs: TICK_MS })
  expect(bottleneck.state.name).toBe(name)
})
