import fc from 'fast-check'
import { expect, test } from 'vitest'
import { CounterKeys } from '../../src/quota/counter-keys.ts'
import { fixedWindow } from '../../src/quota/fixed-window.ts'
import { shapeOf } from '../../src/quota/shape.ts'
import { decodeLine, encodeLine } from '../../src/quota/state/format.ts'
import { charge, DAY, HOUR, MONTH, rule } from '../support/quota.ts'
import { FIXED, onBothStores } from './both-stores.ts'

const zoned = (periodMs, timeZone) => rule(2, periodMs, { ...FIXED, timeZone })

onBothStores((open) => {
  test.each([
    ['a day', DAY, 'Asia/Singapore', '2100-01-01T00:00+08:00', 24],
    ['a day that loses an hour', DAY, 'America/New_York', '2100-03-14T00:00-05:00', 23],
    ['a day that gains an hour', DAY, 'Europe/London', '2100-10-31T00:00+01:00', 25],
    ['a day that gains half an hour', DAY, 'Australia/Lord_Howe', '2100-04-04T00:00+11:00', 24.5],
    ['a day with no midnight', DAY, 'America/Havana', '2100-03-14T01:00-04:00', 23],
    ['a day with two', DAY, 'America/Havana', '2100-11-07T00:00-04:00', 25],
    ['a week', 7 * DAY, 'Europe/Berlin', '2100-03-22T00:00+01:00', 7 * 24 - 1],
    ['a month', MONTH, 'America/Los_Angeles', '2100-11-01T00:00-07:00', 30 * 24 + 1],
  ])('%s runs from one local midnight to another', async (_, periodMs, timeZone, start, hours) => {
    const { ask, granted, wait } = open(Date.parse(start) - 1)
    const one = charge(zoned(periodMs, timeZone))
    expect(await granted(3, one)).toBe(2)
    await wait(1)
    expect(await granted(3, one)).toBe(2)
    expect((await ask(one)).balances[0].waitMs).toBe(hours * HOUR)
    await wait(hours * HOUR - 1)
    expect(await granted(3, one)).toBe(0)
    await wait(1)
    expect(await granted(3, one)).toBe(2)
  })

  test('a window that is under way when its limit gets a zone keeps its count and its end', async () => {
    const { ask, granted, wait } = open(Date.parse('2100-01-01T20:00Z'))
    const local = charge(zoned(DAY, 'Asia/Singapore'))
    await granted(2, charge(zoned(DAY, undefined)))
    expect((await ask(local)).balances[0]).toMatchObject({ remaining: 0, waitMs: 4 * HOUR })
    await wait(4 * HOUR)
    expect((await ask(local)).balances[0]).toMatchObject({ remaining: 1, fullInMs: 16 * HOUR })
  })
})

test("in any zone, a day's window is the time for which Intl shows that date", () => {
  const times = fc.integer({ min: Date.UTC(2024, 0), max: Date.UTC(2028, 0) })
  const property = fc.property(fc.constantFrom(...Intl.supportedValuesOf('timeZone')), times, (timeZone, nowMs) => {
    const { startMs, mark } = fixedWindow.fresh(shapeOf(zoned(DAY, timeZone)), nowMs)
    const { format } = new Intl.DateTimeFormat('en', { timeZone })
    expect([startMs - 1, startMs, mark - 1, mark].map((atMs) => format(atMs) === format(nowMs))).toEqual([
      false,
      true,
      true,
      false,
    ])
  })
  fc.assert(property, { seed: 1, numRuns: 200 })
})

test('the state file keeps the zone', () => {
  const [keys, one] = [new CounterKeys(), charge(zoned(DAY, 'Asia/Singapore'))]
  const entry = { key: keys.of(one), shape: shapeOf(one.rule), state: { used: 1, mark: 2, startMs: 0 } }
  expect(decodeLine(encodeLine([entry]).trim(), keys)[0].shape).toBe(entry.shape)
})
