import { expect, test } from 'vitest'
import { Capacity } from '../../../src/shedding/limit/capacity.ts'
import { RejectionCap } from '../../../src/shedding/limit/rejection-cap.ts'
import { FLEET, LIMIT, PROBE, REJECTION_CAP } from '../../../src/shedding/tuning.ts'

/** Fills the limit, before a service whose answers show this many workers. Returns the reason for a probe. */
function track(capacity, workers, nowMs = 0, latencyMs = 50, rest = {}, gateways = 1) {
  const inFlight = capacity.limit
  const estimatedWorkers = Math.min(workers, inFlight)
  const crowding = inFlight / estimatedWorkers
  const window = {
    estimatedWorkers,
    meanInFlight: inFlight,
    crowding,
    throttled: true,
    excessRejected: 0,
    excessDropped: 0,
    ...rest,
  }
  const answers = { elapsedMs: latencyMs, count: () => estimatedWorkers }
  return capacity.track(
    { ...window, ...answers, queueing: crowding > LIMIT.inflated },
    { mode: 'enforcing', nowMs, gateways },
  )
}

const repeat = (count, action) => Array.from({ length: count }, action)

test('a fall in throughput asks for a probe at once, and barely lowers the limit until then', () => {
  const capacity = new Capacity(100, 0)
  expect(repeat(10, () => track(capacity, 25))).toContain('capacity-changed')
  expect(capacity.limit).toBeGreaterThan(100)
})

test('a limit that leaves the service room doubles with each measurement', () => {
  const capacity = new Capacity(10, 0)
  repeat(2, () => track(capacity, 1000))
  const { limit } = capacity
  track(capacity, 1000)
  expect(capacity.limit).toBeGreaterThan(1.9 * limit)
})

test('a limit counts as filling the service only between a measured queue and measured room', () => {
  const capacity = new Capacity(10, 0)
  const filled = [1000, 10, 1000, 1000].map((workers) => {
    track(capacity, workers)
    return capacity.filled
  })
  expect(filled).toEqual([false, true, true, false])
})

test('a queue at half the throughput that the probe found does not show that the probe was right', () => {
  const capacity = new Capacity(10, 0)
  track(capacity, 5)
  expect(capacity.filled).toBe(false)
})

test('a queue that starves some calls shows a full service at any throughput', () => {
  const capacity = new Capacity(10, 0)
  track(capacity, 5, 0, 50, { excessDropped: 2 })
  expect(capacity.filled).toBe(true)
})

test('once the overload has passed, the service must be seen full again', () => {
  const capacity = new Capacity(10, 0)
  track(capacity, 10)
  track(capacity, 10, 2 * LIMIT.idleMs, 50, { throttled: false })
  expect(capacity.filled).toBe(false)
})

test('a very quick service may have ten milliseconds of its throughput in flight', () => {
  const capacity = new Capacity(4, 0)
  track(capacity, 4, 0, 0.5)
  expect(capacity.limit).toBe(80)
})

test('routine probes thin out while they agree, and come soon again after one that does not', () => {
  const capacity = new Capacity(100, 0)
  expect(track(capacity, 100, PROBE.firstRestMs)).toBe('routine-probe')
  repeat(5, () => capacity.confirm(100, 1000, 0))
  expect(track(capacity, 100, 1000 * PROBE.longestRest - 1)).toBeUndefined()
  capacity.confirm(50, 1000, 0)
  expect(track(capacity, 50, 1000 * PROBE.firstRest)).toBe('routine-probe')
})

test('a cap rests after 503s, and then rises ever faster while it meets none', () => {
  const cap = new RejectionCap(1000)
  cap.lower(1000)
  const { slots } = cap
  repeat(REJECTION_CAP.restWindows, () => cap.raise())
  expect(cap.slots).toBe(slots)
  repeat(5, () => cap.raise())
  expect(cap.slots).toBeGreaterThan(2 * slots)
})

test.each([
  [0.01, undefined],
  [0.3, 'calls-refused'],
])('503s for %d of the calls ask for this probe before any cap: %s', (rejectedShare, reason) => {
  const capacity = new Capacity(100, 0)
  const load = { estimatedWorkers: 100, meanInFlight: 150, throttled: true, steady: true, elapsedMs: 50 }
  const window = { ...load, rejectedShare, excessRejected: 1, excessDropped: 1, count: () => 100 }
  expect(capacity.track(window, { mode: 'enforcing', nowMs: 0 })).toBe(reason)
  expect(capacity.cap === undefined).toBe(reason !== undefined)
})

test('a limit with room grows although its slots hold calls with no baseline, as polls are', () => {
  const capacity = new Capacity(20, 0)
  const window = {
    estimatedWorkers: 2,
    meanInFlight: 31,
    crowding: 1,
    throttled: true,
    excessRejected: 0,
    excessDropped: 0,
  }
  repeat(2, () => capacity.track({ ...window, elapsedMs: 500, count: () => 20 }, { mode: 'enforcing', nowMs: 0 }))
  expect(capacity.limit).toBeGreaterThan(1.9 * 31)
})

test.each([
  [3, 1.1, 0.1],
  [3, 2, FLEET.maxBorrowed],
  [1, 1.1, 0],
])('%i gateways that have %d times their shares in flight get a limit less %d of it', (gateways, times, share) => {
  const capacity = new Capacity(10, 0)
  repeat(100, () => {
    const meanInFlight = times * (1 - capacity.borrowedShare) * capacity.limit
    track(capacity, 10, 0, 50, { meanInFlight }, gateways)
  })
  expect(capacity.borrowedShare).toBeCloseTo(share, 1)
})

test.each([
  [true, true],
  [false, false],
])('a few 503s in a window that is steady (%s) set a cap: %s', (steady, capped) => {
  const capacity = new Capacity(10, 0)
  track(capacity, 10, 0, 50, { steady, excessRejected: 1, rejectedShare: 0.01 })
  expect(capacity.cap !== undefined).toBe(capped)
})
