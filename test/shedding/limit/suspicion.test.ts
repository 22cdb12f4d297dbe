import { expect, test } from 'vitest'
import { secondLook } from '../../../src/shedding/limit/suspicion.ts'
import { readingOf } from '../../../src/shedding/measure/reading.ts'
import { ThroughputWindow } from '../../../src/shedding/measure/throughput-window.ts'
import { cohortOf, routeOf } from '../support.ts'

test.each([
  [0, 100, 'queue-cleared'],
  [50, 100, 'calls-late'],
  [50, 8, 'queue-cleared'],
])('quick answers beside %i lost calls, with 100 in flight under a limit of %i, are %s', (dropped, limit, finding) => {
  const route = Object.assign(routeOf('item', 200), { inFlight: 100 })
  const routes = new Set([route])
  route.count(cohortOf(0, 100, 50, { ended: 100 + dropped, dropped }))
  route.closeTick(200, 200)
  const reading = readingOf(routes)
  const window = new ThroughputWindow(routes)
  window.add(reading, { throttled: true, waiting: [] }, 200)
  expect(secondLook({ routes, limit, reading, throughputRatio: 1 }, window)).toBe(finding)
})
