import { expect, test } from 'vitest'
import { Route } from '../../../src/shedding/measure/route.ts'
import { Slots } from '../../../src/shedding/queue/slots.ts'

/** A bottleneck whose slots are all taken. */
function filled(slots, grant = {}) {
  const share = { slots, cutoff: 0 }
  const full = new Slots({ id: 1, state: 'limited', full: true, unloadedMs: 50, delayMs: 0, share, ...grant })
  full.share.share = share
  full.inFlight = Math.ceil(slots)
  return full
}

/** Offers a call every 10 ms for 20 s, and returns how many were in flight on average and at most. */
function spare(slots, route, latencyMs) {
  const calls = []
  const counts = []
  for (let nowMs = 0; nowMs < 20_000; nowMs += 10) {
    if (nowMs % 50 === 0) slots.tick(true, 30_000, 50, nowMs)
    while (calls[0]?.sentMs <= nowMs - latencyMs) {
      route.calls.delete(calls[0])
      slots.countFreed(calls.shift())
    }
    if (slots.spares(route, nowMs)) {
      calls.push({ sentMs: nowMs })
      slots.countAdmitted(route, calls.at(-1), 1, nowMs)
      route.calls.add(calls.at(-1))
      slots.inFlight++
    }
    counts.push(calls.length)
  }
  return { mean: counts.reduce((a, b) => a + b) / counts.length, most: Math.max(...counts) }
}

const newRoute = (unloadedMs = 100) => Object.assign(new Route('item', 'GET /', 'bulk'), { unloadedMs })

test.each([
  [20, 100, 5, 10],
  [20, 2000, 5, 10],
  [2, 100, 0.5, 1],
])('of %d slots, a route whose calls take %i ms gets %d, and never over %i', (slots, latencyMs, mean, most) => {
  expect(spare(filled(slots), newRoute(), latencyMs)).toEqual({ mean: expect.closeTo(mean, 1), most })
})

test('an allowance that has gone unused pays for a burst of twice its size', () => {
  const [slots, route] = [filled(20), newRoute()]
  slots.tick(true, 30_000, 50, 0)
  let calls = 0
  for (; slots.spares(route, 0); calls++) slots.countAdmitted(route, { sentMs: 0 }, 1, 0)
  expect(calls).toBe(10)
})

test.each([
  ['probing', false],
  ['stalled', true],
])('there is no allowance in a first probe or a stall: %s', (state, full) => {
  expect(spare(filled(20, { state, full }), newRoute(), 100).most).toBe(0)
})

test('a route with no baseline gets no more once a call has outlasted the usual ones', () => {
  expect(spare(filled(100), newRoute(0), 2000).most).toBe(6)
})

test('a route that is known to queue gets no allowance', () => {
  expect(spare(filled(20), Object.assign(newRoute(), { promising: false }), 100).most).toBe(0)
})

test('there is no allowance while critical requests are held back', () => {
  const slots = filled(20)
  slots.classes[0].add({
    work: { endpoint: {} },
    route: new Route('item', 'GET /', 'critical'),
    level: 1,
    sinceMs: -1000,
  })
  expect(spare(slots, newRoute(), 100).most).toBe(0)
})

test('calls that move to another bottleneck give the allowance back', () => {
  const [slots, route, call] = [filled(2), newRoute(), {}]
  slots.tick(true, 30_000, 50, 0)
  slots.countAdmitted(route, call, 1, 0)
  route.calls.add(call)
  expect(slots.spares(newRoute(), 0)).toBe(false)
  slots.handOver(route, filled(4, { id: 2 }))
  expect(slots.spares(newRoute(), 0)).toBe(true)
})
