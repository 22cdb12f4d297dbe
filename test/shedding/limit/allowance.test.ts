import { expect, test } from 'vitest'
import { Allowance } from '../../../src/shedding/limit/allowance.ts'
import { GROUPING, LIMIT } from '../../../src/shedding/tuning.ts'
import { keepBusy, routeOf } from '../support.ts'

const [INTERACTIVE, BULK] = [1, 3]

/** Interactive searches queue and are being shed. Nothing is known of the reports. */
function shedding({ searchRank = INTERACTIVE, reportMs = 50 } = {}) {
  const [search, report, urgent] = [searchRank, BULK, INTERACTIVE].map((rank) =>
    Object.assign(routeOf(`${rank}`, rank === BULK ? reportMs : 50), { rank, reportedMs: Infinity }),
  )
  search.evidence.behind = GROUPING.releaseEvidence
  const allowance = new Allowance(new Set([search, report, urgent]))
  let nowMs = 0
  const tick = (elapsedMs = 50, throttled = true) => {
    nowMs += elapsedMs
    allowance.update(false, { throttled, waiting: [INTERACTIVE] }, { elapsedMs, nowMs })
  }
  const left = () => report.evidence.outside >= GROUPING.releaseEvidence
  tick(0)

  /** Each route's workers with the allowance and without. Returns how long each turn lasted, until the reports leave. */
  const play = (given, withdrawn, seconds, throttled = true) => {
    const turnsMs = [0]
    for (let ms = 0; ms < 1000 * seconds && !left(); ms += 50) {
      const covered = allowance.covers(report)
      if (covered !== (turnsMs.length % 2 === 1)) turnsMs.push(0)
      turnsMs[turnsMs.length - 1] += 50
      for (const [at, route] of [search, report, urgent].entries()) keepBusy(route, (covered ? given : withdrawn)[at])
      tick(50, throttled)
    }
    return turnsMs
  }
  return { allowance, search, report, urgent, play, left, tick }
}

test('routes leave if those that queue get as much done beside them', () => {
  const { search, urgent, play, left } = shedding()
  expect(play([10, 4, 0], [10, 0, 0], 20)).toHaveLength(2)
  expect([left(), search.evidence.outside, urgent.evidence.outside]).toEqual([true, 0, 0])
})

test('a route with no baseline can leave too', () => {
  const { report, play, left } = shedding()
  Object.assign(report.baseline, { weight: 0 })
  play([10, 4, 0], [10, 0, 0], 2)
  expect(left()).toBe(true)
})

test('calls of two seconds leave within five', () => {
  const { play, left } = shedding({ reportMs: 2000 })
  play([10, 4, 0], [10, 0, 0], 5)
  expect(left()).toBe(true)
})

test('a collapse while it is withdrawn counts for nothing', () => {
  const { play, left } = shedding()
  play([10, 1, 0], [3, 0, 0], 4)
  expect(left()).toBe(false)
})

test('a smaller gain takes more turns', () => {
  const { play, left } = shedding()
  expect(play([10, 1.5, 0], [10, 0, 0], 20).length).toBeGreaterThan(3)
  expect(left()).toBe(true)
})

test.each([
  ['the routes that queue', [7.5, 2.5, 0], [10, 0, 0]],
  ['a higher class of which nothing is known either', [5, 2.5, 2.5], [5, 0, 5]],
])('an allowance that takes workers from %s rests for a minute', (_, given, withdrawn) => {
  const { allowance, report, play, left, tick } = shedding()
  expect(play(given, withdrawn, 30).at(-1)).toBeGreaterThan(27_000)
  expect([left(), allowance.covers(report)]).toEqual([false, false])
  tick(LIMIT.memoryMs)
  expect(allowance.covers(report)).toBe(true)
})

test('the less of it is used, the longer it is given', () => {
  const givenMs = (workers) => shedding().play([10, workers, 0], [10, 0, 0], 20)[0]
  expect(givenMs(0.1)).toBeCloseTo(4 * givenMs(0.4), -3)
})

test('it is not withdrawn while the limit holds little back, since that would show nothing', () => {
  expect(shedding().play([10, 4, 0], [10, 0, 0], 10, false)).toEqual([10_000])
})

test('evidence is forgotten once the limit holds little back', () => {
  const { play, left } = shedding()
  for (let overloads = 0; overloads < 5; overloads++) {
    play([10, 1.5, 0], [10, 0, 0], 2)
    play([10, 1.5, 0], [10, 0, 0], 2, false)
  }
  expect(left()).toBe(false)
})

test('a turn in which the routes that now queue had no answer is not compared', () => {
  const { search, urgent, play, left } = shedding()
  play([10, 4, 0], [10, 0, 0], 0.55)
  ;[search.evidence.behind, urgent.evidence.behind] = [0, GROUPING.releaseEvidence]
  play([0, 4, 10], [0, 0, 10], 5)
  expect(left()).toBe(true)
})

test('there is none for a route that queues, or for a class that is not held back', () => {
  const { allowance, search, report } = shedding()
  expect([search, { ...report, rank: 0 }, report].map((route) => allowance.covers(route))).toEqual([false, false, true])
})

test('there is none while the routes that queue get all that they ask for', () => {
  const { allowance, report } = shedding({ searchRank: 0 })
  expect(allowance.covers(report)).toBe(false)
})
