import { expect, test } from 'vitest'
import { served, shortfalls } from '../../../loadtest/simulator/checks.ts'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { every } from '../../../src/clock.ts'
import { Silence } from '../../../src/shedding/limit/silence.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { LIMIT } from '../../../src/shedding/tuning.ts'
import { ask, cohortOf, routeOf, sheddingFor, workOf } from '../support.ts'

/** Fifty calls a second that are never answered. Returns the times at which they reached the service. */
function abandonAfter(patienceMs) {
  const { shedding, clock, events } = sheddingFor({ default: {} })
  const sentAtMs = []
  every(clock, 20, () => {
    let answer: object | undefined
    const first = ask(shedding, workOf(), (given) => {
      if (given.kind === 'permit') sentAtMs.push(clock.nowMs())
      answer = given
    })
    clock.after(patienceMs, () => {
      const held = answer ?? first
      if (held.kind === 'ticket') held.cancel()
      if (held.kind === 'permit') held.release('abandoned')
    })
  })
  return { clock, events, sentAtMs }
}

test('long polls that their clients drop are no stall, and all reach the service', () => {
  const { clock, events, sentAtMs } = abandonAfter(10_000)
  clock.advance(60_000)
  expect(events).toEqual([])
  expect(sentAtMs).toHaveLength(3000)
})

test('a route whose callers always hang up is held back once, and then no more', () => {
  const { clock, events, sentAtMs } = abandonAfter(500)
  clock.advance(LIMIT.stallMs + 5000)
  sentAtMs.length = 0
  clock.advance(60_000)
  expect(events.map(({ state }) => state)).toEqual(['stalled', 'open'])
  expect(sentAtMs).toHaveLength(3000)
})

test.each([
  ['before', 0, false],
  ['after', 200, true],
])('lost calls that were sent %s the last answered one (at %i ms) are a stall: %s', (_, sentMs, stall) => {
  const [quiet, hung] = [routeOf('item', 20), Object.assign(routeOf('report', 20), { history: 'answered' })]
  const silence = new Silence(new Set([quiet, hung]))
  quiet.count(cohortOf(100, 1, 20))
  silence.update(false, 150)
  quiet.news = new Sample(0)
  hung.count(cohortOf(sentMs, 0, 0, { ended: 10, dropped: 10, droppedMs: 10_000 }))
  silence.update(false, 1200)
  expect(silence.isStall(20, 1200)).toBe(stall)
})

test.each([1, 2, 3])('a small service whose clients wait for 110 ms recovers from a collapse, on seed %i', (seed) => {
  const service = { workers: 7, serviceMs: { item: 40 }, sigma: 0.1 }
  const traffic = [...mix(85), ...mix(450, { from: 5 })]
  const run = simulate({ seconds: 20, timeoutMs: 110, gateways: 3, service, traffic }, seed)
  expect(shortfalls([served([15, 20], { priority: 'critical' }, 90)], run)).toEqual([])
})

test.each([1, 2, 3])('impatient clients of a slowing service cost a patient route nothing, on seed %i', (seed) => {
  const service = { workers: 5000, sigma: 0.2, serviceMs: { item: 45, pay: 150 } }
  const slowing = Array.from({ length: 8 }, (_, index) => ({
    at: 5.4 + 0.4 * index,
    service: { slowBy: 1.35 ** (index + 1) },
  }))
  const serviceEvents = [...slowing, { at: 12, service: { slowBy: 1 } }]
  const traffic = [
    { priority: 'interactive', rps: 200, timeoutMs: 200 },
    { priority: 'critical', route: 'pay', rps: 4, timeoutMs: 3000 },
  ]
  const run = simulate({ seconds: 18, service, serviceEvents, traffic }, seed)
  expect(shortfalls([served([6, 18], { route: 'pay' }, 100)], run)).toEqual([])
})
