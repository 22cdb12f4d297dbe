import { expect, test } from 'vitest'
import { pressureOn } from '../../../src/shedding/limit/pressure.ts'
import { standingOf } from '../../../src/shedding/queue/slots.ts'

function heldRank(criticalSlots, waiting) {
  const demand = [
    { standing: standingOf(0, 1), slots: criticalSlots },
    { standing: standingOf(3, 1), slots: 1000 },
  ]
  const reports = [{ bottlenecks: [{ id: 1, demand, unmet: 900, waiting }] }]
  return pressureOn({ id: 1, routes: new Set(), limit: 100 }, reports, { min: 1, max: Infinity }, 'enforcing').heldRank
}

test('a few critical requests that wait behind a burst of bulk calls do not need a higher limit', () => {
  expect(heldRank(10, [0, 3])).toBe(3)
  expect(heldRank(80, [0, 3])).toBe(0)
})

test('only a class that waits can be held', () => {
  expect(heldRank(80, [3])).toBe(3)
  expect(heldRank(10, [0])).toBe(0)
  expect(heldRank(10, [])).toBe(Infinity)
})
