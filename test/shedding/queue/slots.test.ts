import { expect, test } from 'vitest'
import { Route } from '../../../src/shedding/measure/route.ts'
import { Slots } from '../../../src/shedding/queue/slots.ts'

test('a route that stays slow while it is shed sends ever fewer scouts', () => {
  const slots = new Slots({ id: 1, state: 'limited', full: true, unloadedMs: 50, delayMs: 0 })
  slots.share.share = { slots: 1, cutoff: 0 }
  const [served, shed] = ['critical', 'bulk'].map((priority) => new Route('item', 'GET /', priority))
  const scoutsByTenSeconds = [0, 0, 0]
  for (let nowMs = 0; nowMs < 30_000; nowMs += 2) {
    slots.inFlight = 0
    slots.countAdmitted(served, {}, 1, nowMs)
    slots.inFlight = 1
    if (!slots.spares(shed, nowMs)) continue
    slots.countAdmitted(shed, {}, 1, nowMs)
    shed.sentMs = nowMs
    scoutsByTenSeconds[Math.floor(nowMs / 10_000)]++
  }
  expect(scoutsByTenSeconds[0]).toBeGreaterThan(5)
  expect(scoutsByTenSeconds[2]).toBeLessThanOrEqual(3)
})

test.each([
  ['stalled', true],
  ['open', false],
])('in a bottleneck that is %s, a call of four latencies gives up its slot: %s', (state, parked) => {
  const slots = new Slots({ id: 1, state, unloadedMs: 300, delayMs: 0 })
  slots.answeredSentMs = -1000
  expect(slots.isParked(new Route('item', 'GET /', 'bulk'), 0, 1200)).toBe(parked)
})

test.each([
  ['stalled', 'nothing has been answered for a minute', -60_000, 1200, false],
  ['probing', 'no later call has been answered', -1, 4000, false],
  ['probing', 'a later call has been answered', 1, 4000, true],
])(
  'while %s, a call keeps its slot for longer unless it was overtaken: %s',
  (state, _, answeredSentMs, nowMs, parked) => {
    const slots = Object.assign(new Slots({ id: 1, state, unloadedMs: 300, delayMs: 0 }), { answeredSentMs })
    expect(slots.isParked(new Route('item', 'GET /', 'bulk'), 0, nowMs)).toBe(parked)
  },
)

test('the rest between the scouts of a slow route grows past five seconds', () => {
  const slots = new Slots({ id: 1, state: 'limited', full: true, unloadedMs: 2000, delayMs: 0 })
  slots.share.share = { slots: 1, cutoff: 0 }
  const route = Object.assign(new Route('item', 'GET /', 'bulk'), { sentMs: 0, scoutGapMs: Infinity })
  for (let calls = 0; calls < 60; calls++) slots.countAdmitted(new Route('item', 'GET /', 'critical'), {}, 1, 0)
  expect([10_000, 25_000].map((nowMs) => slots.spares(route, nowMs))).toEqual([false, true])
})

test.each([
  ['has a baseline', [600, 1200, 1800], 20, 100],
  ['has no baseline', [], 0, 100],
  ['comes once the excess has drained', [], 20, 30],
])('past the cut of a first probe, a route that %s sends calls at %j ms', (_, expected, unloadedMs, inFlight) => {
  const slots = new Slots({ id: 1, state: 'probing', full: false, unloadedMs: 20, delayMs: 200 })
  Object.assign(slots.share, { share: { slots: 30, cutoff: 0 }, alone: true })
  slots.inFlight = inFlight
  const route = Object.assign(new Route('item', 'GET /', 'critical'), { unloadedMs })
  slots.countAdmitted(route, {}, 1, 0)
  const sentMs = []
  for (let nowMs = 0; nowMs < 2000; nowMs += 100) {
    if (!slots.spares(route, nowMs)) continue
    slots.countAdmitted(route, {}, 1, nowMs)
    sentMs.push(nowMs)
  }
  expect(sentMs).toEqual(expected)
})
