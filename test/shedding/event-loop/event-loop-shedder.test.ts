import { expect, test } from 'vitest'
import { EventLoopShedder } from '../../../src/shedding/event-loop/event-loop-shedder.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { seededRandom } from '../../support/random.ts'
import { workOf } from '../support.ts'

const FORWARD_MS = 0.1
/** As measured on 4,000 connections, where a refusal costs far more than it does in the benchmark. */
const REFUSE_MS = 0.045
const TIMER_MS = 10

type Stream = { rps: number; priority: string; callers?: number; fromMs?: number; toMs?: number }

/**
 * An event loop that can forward 10,000 requests a second. Each turn handles all that has arrived, and then runs the
 * timer. Returns the share of each stream that was forwarded after the first second, and the longest turn since.
 */
function runLoop(streams: Stream[], stolenMs = (_turn: number) => 0) {
  const clock = new VirtualClock()
  const random = seededRandom(1)
  const shedder = new EventLoopShedder(clock)
  const counts = streams.map(() => ({ owed: 0, sent: 0, forwarded: 0 }))
  let turnMs = TIMER_MS
  let longestTurnMs = 0
  for (let turn = 0; clock.nowMs() < 20_000; turn++) {
    const settled = clock.nowMs() > 1000
    let busyMs = stolenMs(turn)
    for (const [index, { rps, priority, callers = 100, fromMs = 0, toMs = Infinity }] of streams.entries()) {
      if (clock.nowMs() < fromMs || clock.nowMs() >= toMs) continue
      const count = counts[index]
      for (count.owed += (rps * turnMs) / 1000; count.owed >= 1; count.owed--) {
        const shed = shedder.screen(workOf(priority, { caller: `${index}-${Math.floor(random() * callers)}` }))
        busyMs += shed ? REFUSE_MS : FORWARD_MS
        count.sent += settled ? 1 : 0
        count.forwarded += settled && !shed ? 1 : 0
      }
    }
    turnMs = Math.max(TIMER_MS, busyMs)
    if (settled) longestTurnMs = Math.max(longestTurnMs, turnMs)
    clock.advance(turnMs)
    shedder.endTurn(turnMs)
  }
  return { shares: counts.map(({ sent, forwarded }) => forwarded / sent), longestTurnMs }
}

test.each([1.5, 2])(
  'offered %d times what it can forward, it serves the highest classes with the time that is left',
  (load) => {
    const mix = { critical: 500, interactive: 2500, background: 3500, bulk: 3500 }
    const streams = Object.entries(mix).map(([priority, rps]) => ({ priority, rps: load * rps }))
    const { shares, longestTurnMs } = runLoop(streams)
    const forwardedRps = streams.reduce((sum, { rps }, index) => sum + rps * shares[index], 0)
    const affordableRps = (1000 - load * 10_000 * REFUSE_MS) / (FORWARD_MS - REFUSE_MS)
    expect(forwardedRps).toBeGreaterThan(0.9 * affordableRps)
    expect(shares[0]).toBe(1)
    expect(shares).toEqual(shares.toSorted((a, b) => b - a))
    expect(shares[3]).toBeLessThan(0.01)
    expect(longestTurnMs).toBeLessThan(200)
  },
)

test('within a class the heaviest caller goes first', () => {
  const { shares } = runLoop([
    { priority: 'interactive', rps: 3000 },
    { priority: 'interactive', rps: 11_000, callers: 1 },
  ])
  expect(shares[0]).toBeGreaterThan(0.97)
  expect(shares[1]).toBeLessThan(0.4)
})

test('critical traffic alone over capacity is shed too, rather than queued without end', () => {
  const { shares, longestTurnMs } = runLoop([{ priority: 'critical', rps: 15_000 }])
  expect(shares[0]).toBeGreaterThan(0.25)
  expect(longestTurnMs).toBeLessThan(1000)
})

test.each([
  [20_000, 200],
  [38_000, 3000],
])('after a flood of %i a second, it stops shedding within %i ms', (rps, withinMs) => {
  const { shares } = runLoop([
    { priority: 'bulk', rps, toMs: 5000 },
    { priority: 'bulk', rps: 200, fromMs: 5000, toMs: 5000 + withinMs },
    { priority: 'bulk', rps: 200, fromMs: 5000 + withinMs },
  ])
  expect(shares[0]).toBeLessThan(0.1)
  expect(shares[2]).toBe(1)
})

test.each([
  [100, false],
  [300, true],
])('a thousand clients that wait for their answers, in turns of %i ms, are shed: %s', (turnMs, shed) => {
  const clock = new VirtualClock()
  const shedder = new EventLoopShedder(clock)
  let refused = 0
  for (let turn = 0; turn < 20; turn++) {
    for (let client = 0; client < 1000; client++) refused += shedder.screen(workOf()) ? 1 : 0
    clock.advance(turnMs)
    shedder.endTurn(turnMs)
  }
  expect(refused > 0).toBe(shed)
})

test('critical requests are kept when refusals alone make the turns long', () => {
  const { shares } = runLoop([
    { priority: 'critical', rps: 500 },
    { priority: 'bulk', rps: 25_000 },
  ])
  expect(shares[0]).toBe(1)
})

test.each([
  ['in a lull of an overload is cut', 'bulk', 10, 0.2],
  ['of a higher class is cut less', 'interactive', 10, 0.5],
  ['long after an overload is admitted whole', 'bulk', 2000, 1],
])('a burst %s', (_, priority, quietMs, share) => {
  const clock = new VirtualClock()
  const shedder = new EventLoopShedder(clock)
  function turn(lastsMs, requests) {
    const admitted = Array.from({ length: requests }, () => !shedder.screen(workOf(priority))).filter(Boolean)
    clock.advance(lastsMs)
    shedder.endTurn(lastsMs)
    return admitted.length / requests
  }
  for (let count = 0; count < 3; count++) turn(100, 1100)
  for (let ms = 0; ms < quietMs; ms += TIMER_MS) turn(TIMER_MS, 1)
  expect(turn(100, 2000)).toBeCloseTo(share, 1)
})

test.each([
  ['busy but prompt', 9800, () => 0],
  ['paused for 300 ms now and then', 5000, (turn) => (turn % 200 === 0 ? 300 : 0)],
  ['slow for a few turns', 4000, (turn) => (turn >= 200 && turn < 204 ? 120 : 0)],
  ['starved of CPU with few requests waiting', 100, () => 80],
])('a loop that is %s sheds nothing', (_, rps, stolenMs) => {
  expect(runLoop([{ priority: 'bulk', rps }], stolenMs).shares).toEqual([1])
})
