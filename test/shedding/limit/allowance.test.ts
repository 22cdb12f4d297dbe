import { expect, test } from 'vitest'
import { Allowance } from '../../../src/shedding/limit/allowance.ts'
import { GROUPING, LIMIT } from '../../../src/shedding/tuning.ts'
import { routeOf } from '../support.ts'

const [INTERACTIVE, BULK] = [1, 3]

/** Interactive searches queue and are being shed. Nothing is known of the reports. */
function shedding({ searchRank = INTERACTIVE } = {}) {
  const [search, report, urgent] = [searchRank, BULK, INTERACTIVE].map((rank) =>
    Object.assign(routeOf(`${rank}`, 50), { rank, reportedMs: Infinity }),
  )
  search.evidence.behind = GROUPING.releaseEvidence
  const allowance = new Allowance(new Set([search, report, urgent]))
  allowance.offer(INTERACTIVE, 0)

  /** Each route's workers with the allowance and without. Returns whether it was given in each window. */
  const play = (given, withdrawn, windows, throttled = true) =>
    Array.from({ length: windows }, () => {
      const covered = allowance.covers(report)
      const workers = covered ? given : withdrawn
      const workMs = (counts) =>
        [search, report, urgent].reduce((ms, each, at) => ms + (counts(each) ? workers[at] : 0), 0)
      const countsOf = (route) => (workMs((each) => each === route) > 0 ? {} : undefined)
      allowance.measure({ throttled, elapsedMs: 1, workMs, countsOf }, 0)
      allowance.offer(INTERACTIVE, 0)
      return Number(covered)
    }).join('')
  const left = () => report.evidence.outside >= GROUPING.releaseEvidence
  return { allowance, search, report, urgent, play, left }
}

test('routes leave if the service does that much more work with their calls', () => {
  const { search, urgent, play, left } = shedding()
  expect(play([10, 4, 0], [10, 0, 0], 8)).toBe('11110000')
  expect([left(), search.evidence.outside, urgent.evidence.outside]).toEqual([true, 0, 0])
})

test('a collapse while it is withdrawn releases nothing', () => {
  const { play, left } = shedding()
  play([10, 1, 0], [3, 0, 0], 8)
  expect(left()).toBe(false)
})

test('a smaller gain takes more turns', () => {
  const { play, left } = shedding()
  play([10, 2.5, 0], [10, 0, 0], 8)
  expect(left()).toBe(false)
  play([10, 2.5, 0], [10, 0, 0], 8)
  expect(left()).toBe(true)
})

test.each([
  ['the routes that queue', [7.5, 2.5, 0], [10, 0, 0]],
  ['a higher class of which nothing is known either', [5, 2.5, 2.5], [5, 0, 5]],
])('an allowance that takes workers from %s rests for a minute', (_, given, withdrawn) => {
  const { allowance, report, play, left } = shedding()
  expect(play(given, withdrawn, 20)).toBe('1111'.padEnd(20, '0'))
  expect(left()).toBe(false)
  allowance.offer(INTERACTIVE, LIMIT.memoryMs)
  expect(allowance.covers(report)).toBe(true)
})

test.each([
  ['costs next to nothing', [10, 0.3, 0], true],
  ['would show nothing, as the limit holds little back', [10, 4, 0], false],
])('an allowance that %s is not withdrawn', (_, given, throttled) => {
  expect(shedding().play(given, [10, 0, 0], 12, throttled)).toBe('1'.repeat(12))
})

test('there is none for a route that queues, or for a class that is not held back', () => {
  const { allowance, search, report } = shedding()
  expect([search, { ...report, rank: 0 }, report].map((route) => allowance.covers(route))).toEqual([false, false, true])
})

test('there is none while the routes that queue get all that they ask for', () => {
  const { allowance, report } = shedding({ searchRank: 0 })
  expect(allowance.covers(report)).toBe(false)
})

test('there is none while its routes are delayed as a whole', () => {
  const { allowance, report } = shedding()
  const coveredAfter = (evidence) => {
    allowance.countDelay(evidence)
    allowance.offer(INTERACTIVE, 0)
    return allowance.covers(report)
  }
  expect([100, -1, -3].map(coveredAfter)).toEqual([false, false, true])
})
