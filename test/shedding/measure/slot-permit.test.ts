import { expect, test } from 'vitest'
import { Route } from '../../../src/shedding/measure/route.ts'
import { SlotPermit } from '../../../src/shedding/measure/slot-permit.ts'

test('a call whose client had spent its patience waiting stops counting as running, although it keeps its slot', () => {
  const route = new Route('item', 'GET /item', 'critical')
  const keeper = { nowMs: () => 300, linger: () => true, finish() {} }
  const permit = Object.assign(new SlotPermit(keeper, route, { standing: 0, level: 0, sentMs: 0, stampMs: 0 }), {
    waitedMs: 2000,
  })
  permit.release('abandoned')
  expect(route.report(300).cohorts).toMatchObject([{ ended: 1, dropped: 0 }])
  permit.finish()
  expect(route.report(900).cohorts).toEqual([])
})
