import fc from 'fast-check'
import { expect, test } from 'vitest'
import { sharesOf } from '../../../src/shedding/fleet/shares.ts'

/** Each gateway's demand is the slots that it wants, by standing. */
const split = (limit: number, demands: number[][]) =>
  sharesOf(
    limit,
    demands.map((demand) => demand.map((slots, standing) => ({ standing, slots }))),
  )
const total = (numbers: number[]) => numbers.reduce((sum, each) => sum + each, 0)

test('the shares add up to the limit, and no gateway admits a class below one that another cannot serve', () => {
  const demand = fc.array(
    fc.nat(400).map((tenths) => tenths / 10),
    { minLength: 4, maxLength: 4 },
  )
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 300 }),
      fc.array(demand, { minLength: 2, maxLength: 8 }),
      (limit, demands) => {
        const shares = split(limit, demands)
        expect(total(shares.map(({ slots }) => slots))).toBeCloseTo(limit)
        for (const [index, { slots, cutoff }] of shares.entries()) {
          expect(total(demands.flatMap((each) => each.slice(0, cutoff)))).toBeLessThanOrEqual(limit + 1e-6)
          expect(slots).toBeGreaterThanOrEqual(total(demands[index].slice(0, cutoff)) - 1e-6)
        }
      },
    ),
    { seed: 1, numRuns: 500 },
  )
})

test('the standing on the margin is split in proportion, so its callers fare alike at every gateway', () => {
  const shares = split(34, [
    [4, 10, 0, 0],
    [0, 90, 0, 0],
    [0, 50, 0, 9],
  ])
  expect(shares).toEqual([6, 18, 10].map((slots) => ({ slots, cutoff: 1 })))
})
