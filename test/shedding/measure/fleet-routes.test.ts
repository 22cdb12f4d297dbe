import { expect, test } from 'vitest'
import { FleetRoutes } from '../../../src/shedding/measure/fleet-routes.ts'
import { RARE } from '../../../src/shedding/measure/route-stats.ts'
import { ROUTES } from '../../../src/shedding/tuning.ts'
import { cohortOf } from '../support.ts'

test('routes that appear after many others are counted together, as a crowd', () => {
  const routes = new FleetRoutes({ place() {} })
  const keys = Array.from({ length: ROUTES.crowd + 1 }, (_, index) => `GET /${index} bulk all`)
  const reports = keys.map((key) => ({ key, rank: 3, unloadedMs: 0, cohorts: [cohortOf(0, 1, 20)] }))
  routes.take({ routes: reports, stampMs: 0 }, 0)
  expect(routes.countedAs(keys[0], 3)).toMatchObject({ key: keys[0], inCrowd: false })
  expect(routes.countedAs(keys.at(-1), 3)).toMatchObject({ key: RARE, inCrowd: true })
})
