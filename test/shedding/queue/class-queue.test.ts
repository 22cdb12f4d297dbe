import { expect, test } from 'vitest'
import { ClassQueue } from '../../../src/shedding/queue/class-queue.ts'
import { Slots } from '../../../src/shedding/queue/slots.ts'

const waiterAt = (sinceMs) => ({ level: 1, sinceMs, work: {} })

test('while clients give up in a queue that grows, the newest request is next', () => {
  const slots = new Slots({ id: 1, state: 'suspected', unloadedMs: 50, delayMs: 0, share: { cutoff: 0 } })
  const [queue] = slots.classes
  for (const sinceMs of [0, 10, 20]) {
    queue.countArrived()
    queue.add(waiterAt(sinceMs))
  }
  slots.tick(false, Infinity, 50, 950)
  expect(slots.next.sinceMs).toBe(0)
  queue.countGivenUp(1)
  slots.tick(false, Infinity, 50, 1000)
  expect(slots.next.sinceMs).toBe(20)
})

test.each([
  [0.9, 900],
  [0.1, 100],
])('a class that gets %d of its demand, and whose clients wait a second, must lose for %i ms', (share, lossMs) => {
  const queue = new ClassQueue()
  queue.add(waiterAt(0))
  queue.admitted.perMs = share
  queue.lost.perMs = 1 - share
  const kept = [0, lossMs - 10, lossMs + 10].map((sinceMs) => queue.hasKeptLosing(true, Infinity, 1000 + sinceMs))
  expect(kept).toEqual([false, false, true])
})

test('a class that keeps losing is not refused while its clients would sit out the wait with no gateway', () => {
  const queue = new ClassQueue()
  queue.add(waiterAt(0))
  queue.lost.perMs = 1
  expect([990, 1010].map((backlogMs) => queue.hasKeptLosing(true, backlogMs, 1000))).toEqual([false, true])
})
