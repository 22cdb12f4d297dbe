import { expect, test } from 'vitest'
import { Step } from '../../../src/shedding/limit/step.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { routeOf } from '../support.ts'

const BULK = 3

/** A step at 20 slots began at 1,000 ms. This is its verdict a tick later, beside a critical route of 10 ms. */
function verdict(setting = {}) {
  const { answeredSentMs = 1000, meanMs = 10, latencyMs = meanMs, spread = 0.1, late = 0 } = setting
  const { limit = 20, heldRank = BULK, others = [] } = setting
  const route = Object.assign(routeOf('item', meanMs, spread), { inFlight: 1, late })
  route.sentMs.answered = answeredSentMs
  route.answers.perMs = 0.1
  route.answeredMs.perMs = 0.1 * latencyMs
  const routes = new Set([route, ...others])
  const tick = { nowMs: 1050, gateways: 1, lateRank: Infinity }
  return new Step(20, 1000).judge(limit, routes, readingOf(routes), heldRank, tick)
}

test('the limit triples as soon as a later, quick call of a higher class has come back on time', () => {
  expect(verdict()).toBe(60)
})

test('that answer vouches only for the limit at which the step began', () => {
  expect(verdict({ limit: 50 })).toBe(60)
})

test.each([
  ['was sent before the step', { answeredSentMs: 950 }],
  ['may be a cache hit', { spread: 4 }],
  ['has passed a late call', { late: 1 }],
  ['took three times as long as usual', { latencyMs: 30 }],
  ['is of a slow route', { meanMs: 300 }],
  ["says nothing of another route's call", { others: [Object.assign(routeOf('orders', 30), { inFlight: 1 })] }],
  ['comes while every class is in doubt', { heldRank: Infinity }],
])('an answer that %s does not end the step', (_, setting) => {
  expect(verdict(setting)).toBeUndefined()
})
