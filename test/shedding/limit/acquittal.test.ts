import { expect, test } from 'vitest'
import { harmAtMost, shortfalls } from '../../../loadtest/simulator/checks.ts'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { pauses } from '../../../loadtest/simulator/scenarios/parts.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { wronglyBlamed } from '../../../src/shedding/limit/acquittal.ts'
import { Blame } from '../../../src/shedding/measure/blame.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([1, 2, 3])(
  'a pause of a second, just after the first long polls arrive, costs nothing on seed %i',
  (seed) => {
    const service = { workers: 10_000, serviceMs: { item: 10 }, pollMs: { poll: 4000 } }
    const polls = { priority: 'interactive', route: 'poll', connections: 200, pauseMs: 50, from: 8, timeoutMs: 15_000 }
    const scenario = {
      seconds: 20,
      timeoutMs: 2500,
      service,
      serviceEvents: pauses([8.5], 1.1),
      traffic: [...mix(80), polls],
    }
    expect(shortfalls([harmAtMost([8, 20], {}, 0)], simulate(scenario, seed))).toEqual([])
  },
)

test.each([
  ['has nearly all its calls open', true, {}],
  ['has half of its most calls open', false, { ended: 100 }],
  ['has a baseline', false, { meanMs: 2000 }],
  ['is not long', false, { isLong: false }],
  ['is beside late calls', false, { onTime: false }],
  ['is beside a cached route', false, { spread: 3 }],
])('a blamed route that %s ends the search: %s', (_, ends, setting) => {
  const { ended = 20, meanMs = 0, isLong = true, onTime = true, spread } = setting
  const route = Object.assign(routeOf('poll', meanMs), { isLong, blame: new Blame(100) })
  route.count(cohortOf(0, 0, 0, { sent: 100 }))
  route.count(cohortOf(0, ended, 1000, { sent: 0 }))
  const reading = { onTime, delayMs: 0, inflation: 1 }
  expect(wronglyBlamed([route, routeOf('item', 20, spread)], reading)).toEqual(ends ? [route] : [])
})
