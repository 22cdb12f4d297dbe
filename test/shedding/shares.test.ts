import fc from 'fast-check'
import { expect, test } from 'vitest'
import { shareOf } from '../../src/shedding/shares.ts'

const sharesOf = (limit: number, demands: number[][]) =>
  demands.map((own, index) => shareOf(limit, own, demands.toSpliced(index, 1)))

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
        const shares = sharesOf(limit, demands)
        expect(shares.reduce((sum, { slots }) => sum + slots, 0)).toBeCloseTo(limit)
        for (const { marginal } of shares) {
          const wantedAbove = demands.flatMap((each) => each.slice(0, marginal)).reduce((sum, slots) => sum + slots, 0)
          expect(wantedAbove).toBeLessThanOrEqual(limit + 1e-6)
        }
      },
    ),
    { seed: 1, numRuns: 500 },
  )
})

test('on the margin, a gateway that wants little gets it all, and the greedy ones share the rest', () => {
  const shares = sharesOf(30, [
    [4, 2, 0, 0],
    [0, 100, 0, 0],
    [0, 50, 0, 9],
  ])
  expect(shares.map(({ slots }) => slots)).toEqual([6, 12, 12])
  expect(shares.map(({ marginal }) => marginal)).toEqual([1, 1, 1])
})
