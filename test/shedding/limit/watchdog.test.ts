import { expect, test } from 'vitest'
import { limitOf } from '../../../src/shedding/limit/state.ts'
import { Watchdog } from '../../../src/shedding/limit/watchdog.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([
  ['grew slow, and came more often than usual', 2, 25, 1000, 'limited', 31],
  ['grew slow, and came less often', 2, 500, 1000, 'suspected', 8],
  ['stopped at once', 1, 25, 1000, 'suspected', 8],
  ['grew slow beside a guessed baseline', 2, 25, 1, 'suspected', 8],
])('a stall whose answers %s', (_, inflation, usualPerSecond, weight, name, limit) => {
  const route = routeOf('item', 400)
  route.baseline.weight = weight
  route.pace.usualPerMs = usualPerSecond / 1000
  for (const answered of [50, 0]) route.pace.countLate(cohortOf(0, answered, 800), true, 1000)
  route.count(cohortOf(0, 0, 0, { ended: 60, dropped: 60, droppedMs: 60_000 }))
  const watched = {
    routes: new Set([route]),
    state: { name: 'suspected' },
    limit: 100,
    reading: { inFlight: 60, unloadedMs: 400, inflation },
    pressure: { throttled: true },
    enter: (state) => Object.assign(watched, { state }),
  }
  new Watchdog(watched).interrupts(2000)
  const { resume } = watched.state
  expect([watched.state.name, resume.name, limitOf(resume)]).toEqual(['stalled', name, limit])
})

/** A bottleneck of one route of 100 ms, whose clients wait for a second. */
function stalling(inflation = 1) {
  const route = routeOf('item', 100)
  const watched = {
    routes: new Set([route]),
    state: { name: 'suspected' },
    limit: 100,
    pressure: { throttled: true },
    enter: (state) => Object.assign(watched, { state }),
  }
  const watchdog = new Watchdog(watched)
  const tick = (cohort, inFlight, nowMs) => {
    route.news = new Sample(0)
    route.count(cohort)
    watched.reading = { inFlight, unloadedMs: 100, inflation }
    watchdog.interrupts(nowMs)
    return watched.state
  }
  return {
    lose: (inFlight, nowMs) =>
      tick(cohortOf(nowMs - 1000, 0, 0, { ended: 20, dropped: 20, droppedMs: 20_000 }), inFlight, nowMs),
    answer: (sentMs, nowMs) => tick(cohortOf(sentMs, 1, nowMs - sentMs), 1, nowMs),
  }
}

test.each([
  [1, false],
  [3, true],
])('a second stall, after answers %i times as slow as usual, shows a queue: %s', (inflation, probed) => {
  const { lose, answer } = stalling(inflation)
  lose(40, 2000)
  answer(2400, 2600)
  expect(lose(60, 5000).resume.capacity.probed).toBe(probed)
})

test.each([
  ['soon after the last halves the calls in flight', 5000, 60, 'limited', 21],
  ['soon after the last, with a few calls in flight, starts a new search', 5000, 6, 'suspected', 8],
  ['long after the last starts a new search', 20_000, 60, 'suspected', 8],
])('a stall %s', (_, nowMs, inFlight, name, limit) => {
  const { lose, answer } = stalling()
  lose(40, 2000)
  answer(2400, 2600)
  const { resume } = lose(inFlight, nowMs)
  expect([resume.name, limitOf(resume)]).toEqual([name, limit])
})
