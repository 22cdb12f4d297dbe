import { expect, test } from 'vitest'
import { harmAtMost, served, shortfalls } from '../../../loadtest/simulator/checks.ts'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { background, bulk, interactive, small } from '../../../loadtest/simulator/scenarios/parts.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { ClassQueue } from '../../../src/shedding/queue/class-queue.ts'
import { Overdue } from '../../../src/shedding/queue/overdue.ts'

const NOW_MS = 100_000

/** Takes the waiters in their turn, and returns a function that says which of them gets the slot at a tick. */
function queuesOf(...waiting) {
  const classes = Array.from({ length: 4 }, () => new ClassQueue())
  const waiters = waiting.map(({ rank, level = 1 }) => ({ route: { rank }, level, work: {} }))
  for (const waiter of waiters) classes[waiter.route.rank].add(waiter)
  const overdue = new Overdue(classes)
  const chosenAt = (nowMs, backlogMs = 100, waitsMs = waiting.map(({ waitMs }) => waitMs)) => {
    for (const [index, waiter] of waiters.entries()) waiter.sinceMs = nowMs - waitsMs[index]
    overdue.tick(backlogMs, 50, nowMs)
    return waiters.indexOf(overdue.choose(waiters[0], nowMs))
  }
  return { classes, chosenAt }
}

test.each([
  [1100, 100, 1],
  [900, 100, 0],
  [3000, 1400, 1],
  [3000, 1600, 0],
])('a wait of %i ms, against %i with no gateway, gives the slot to waiter %i', (waitMs, backlogMs, chosen) => {
  expect(queuesOf({ rank: 2, waitMs: 10 }, { rank: 3, waitMs }).chosenAt(NOW_MS, backlogMs)).toBe(chosen)
})

test.each([
  ['a critical request', { rank: 0 }, { rank: 1 }, 0],
  ['a caller of about the same usage', { rank: 1, level: 3 }, { rank: 1, level: 5 }, 1],
  ['a far lighter caller', { rank: 1, level: 3 }, { rank: 1, level: 6 }, 0],
  ['a caller in the middle of a visit', { rank: 1, level: 0 }, { rank: 1, level: 1 }, 0],
])('an overdue request behind %s (%o, %o) gives the slot to waiter %i', (_, next, late, chosen) => {
  expect(queuesOf({ ...next, waitMs: 10 }, { ...late, waitMs: 5000 }).chosenAt(NOW_MS)).toBe(chosen)
})

test('the slot that a heavy caller wins from a higher class goes to a light caller of its own', () => {
  const waiting = [
    { rank: 1, waitMs: 10 },
    { rank: 2, level: 1, waitMs: 500 },
    { rank: 2, level: 9, waitMs: 5000 },
  ]
  expect(queuesOf(...waiting).chosenAt(NOW_MS)).toBe(1)
})

test('a class that has lost requests is not passed', () => {
  const { classes, chosenAt } = queuesOf({ rank: 2, waitMs: 10 }, { rank: 3, waitMs: 5000 })
  classes[2].hasKeptLosing(true, 0, NOW_MS)
  expect(chosenAt(NOW_MS)).toBe(0)
})

test('a class that waits long is passed only once that wait has been seen to stand', () => {
  const { chosenAt } = queuesOf({ rank: 1, waitMs: 10 }, { rank: 2, waitMs: 700 }, { rank: 3, waitMs: 5000 })
  const chosen = Array.from({ length: 70 }, (_, tick) => chosenAt(NOW_MS + 50 * tick))
  expect([chosen[50], chosen[69]]).toEqual([0, 2])
})

test('a class is passed until its standing wait has about doubled', () => {
  const { chosenAt } = queuesOf({ rank: 2 }, { rank: 3 })
  for (let tick = -20; tick < 0; tick++) chosenAt(NOW_MS + 50 * tick, 100, [100, 0])
  const chosen = Array.from({ length: 80 }, (_, tick) => chosenAt(NOW_MS + 50 * tick, 100, [100 + 5 * tick, 5000]))
  expect([chosen[35], chosen[45], chosen[79]]).toEqual([1, 0, 0])
})

test.each([1, 3])('a pool of workers that keeps a service full starves no lower class, on %i gateways', (gateways) => {
  const pool = { ...background, group: 'pool', callers: 1, from: 5, connections: 50, pauseMs: 5 }
  const run = simulate({ seconds: 25, gateways, timeoutMs: 10_000, service: small, traffic: [...mix(20), pool] }, 1)
  expect(shortfalls([harmAtMost([0, 25], bulk, 0)], run)).toEqual([])
})

test('in an overload, patient bulk clients do not crowd out impatient interactive ones', () => {
  const traffic = [
    { ...interactive, rps: 160 },
    { ...bulk, rps: 55, from: 5, timeoutMs: 8000 },
  ]
  const run = simulate({ seconds: 45, service: small, traffic }, 1)
  expect(shortfalls([served([10, 45], interactive, 99.5)], run)).toEqual([])
})
