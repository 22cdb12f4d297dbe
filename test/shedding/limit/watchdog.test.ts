import { expect, test } from 'vitest'
import { limitOf } from '../../../src/shedding/limit/state.ts'
import { Watchdog } from '../../../src/shedding/limit/watchdog.ts'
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
    reading: { inFlight: 60, unloadedMs: 400, inflation },
    pressure: { throttled: true },
    enter: (state) => Object.assign(watched, { state }),
  }
  new Watchdog(watched).interrupts(2000)
  const { resume } = watched.state
  expect([watched.state.name, resume.name, limitOf(resume)]).toEqual(['stalled', name, limit])
})
