import { expect, test } from 'vitest'
import { limitOf } from '../../../src/shedding/limit/state.ts'
import { Watchdog } from '../../../src/shedding/limit/watchdog.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([
  ['grew slow first', 2, 1000, 'limited', 31],
  ['stopped at once', 1, 1000, 'suspected', 8],
  ['grew slow beside a guessed baseline', 2, 1, 'suspected', 8],
])('a stall whose answers %s', (_, inflation, weight, name, limit) => {
  const route = Object.assign(routeOf('item', 400), { peakWorkers: 20 })
  route.baseline.weight = weight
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
