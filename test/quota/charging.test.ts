import { describe, expect, test } from 'vitest'
import { ALGORITHMS, charge, DAY, HOUR, MINUTE, MONTH, rule, SECOND, sharedCharge } from '../support/quota.ts'
import { FUTURE } from '../support/redis-stores.ts'
import { FIXED, LEAKY, onBothStores, SLIDING } from './both-stores.ts'

onBothStores((open) => {
  describe('algorithms', () => {
    test('a token bucket starts at its burst and earns at its rate', async () => {
      const { ask, granted, wait } = open()
      const free = rule(600, MINUTE, { burst: 100 })
      expect((await ask(charge(free, 20))).balances).toEqual([
        { remaining: 80, fullInMs: 2000, exceeded: undefined, waitMs: 0 },
      ])
      expect(await granted(6, charge(free, 20))).toBe(4)
      expect((await ask(charge(free, 20))).balances).toEqual([
        { remaining: 0, fullInMs: 10_000, exceeded: 'rate', waitMs: 2000 },
      ])
      await wait(HOUR)
      expect(await granted(6, charge(free, 20))).toBe(5)
    })

    test('a leaky bucket spaces requests, and refuses what it cannot start within maxDelay', async () => {
      const { ask } = open()
      const paced = rule(10, SECOND, { ...LEAKY, maxDelayMs: 300 })
      const delays = []
      for (const cost of [1, 2, 5]) delays.push((await ask(charge(paced, cost))).delayMs)
      expect(delays).toEqual([0, 100, 300])
      expect(await ask(charge(paced))).toMatchObject({ kind: 'exceeded', balances: [{ waitMs: 500 }] })
    })

    test('a fixed window turns with the clock, or a period after first use', async () => {
      const { ask, wait } = open()
      await wait(45 * SECOND)
      const byClock = rule(1, MINUTE, { ...FIXED, name: 'clock' })
      const byCaller = rule(1, MINUTE, { ...FIXED, name: 'caller', align: 'caller' })
      const { balances } = await ask(charge(byClock), charge(byCaller))
      expect(balances.map((balance) => balance.fullInMs)).toEqual([15 * SECOND, MINUTE])
    })

    test.each([
      ['2100-01-31T12:00Z', DAY, '2100-02-01'],
      ['2100-01-05T12:00Z', 7 * DAY, '2100-01-11'],
      ['2100-01-31T12:00Z', MONTH, '2100-02-01'],
      ['2100-02-01T00:00Z', MONTH, '2100-03-01'],
      ['2104-02-29T23:59:59.999Z', MONTH, '2104-03-01'],
      ['2100-12-31T23:00Z', MONTH, '2101-01-01'],
      ['2100-05-10T00:00Z', 3 * MONTH, '2100-07-01'],
      ['2104-05-10T00:00Z', 12 * MONTH, '2105-01-01'],
    ])('at %s a calendar window of %d ms ends on %s', async (at, periodMs, end) => {
      const { balances } = await open(Date.parse(at)).ask(charge(rule(5, periodMs, FIXED)))
      expect(balances[0].fullInMs).toBe(Date.parse(end) - Date.parse(at))
    })

    test('a sliding window does not double at a boundary', async () => {
      const { granted, wait } = open()
      const limit = charge(rule(10, MINUTE, SLIDING))
      await wait(59 * SECOND)
      expect(await granted(15, limit)).toBe(10)
      await wait(2 * SECOND)
      expect(await granted(15, limit)).toBe(0)
      await wait(29 * SECOND)
      expect(await granted(15, limit)).toBe(5)
    })

    test('an idle counter has only what it earned', async () => {
      const { granted, wait } = open()
      const [short, monthly] = [charge(rule(5, 5 * MINUTE)), charge(rule(5, MONTH, { ...FIXED, name: 'monthly' }))]
      await granted(5, short, monthly)
      await wait(65 * SECOND)
      expect(await granted(5, short)).toBe(1)
      await wait(30 * DAY + 23 * HOUR)
      expect(await granted(5, monthly)).toBe(0)
      await wait(HOUR)
      expect(await granted(6, monthly)).toBe(5)
    })

    test.each(['token-bucket', 'fixed-window', 'sliding-window'])('%s adds fractions exactly', async (algorithm) => {
      expect(await open().granted(32, charge(rule(3, HOUR, { algorithm }), 0.1))).toBe(30)
    })

    test('rates of one a month and a billion a second are exact', async () => {
      const { ask, left, wait } = open()
      const [slow, fast] = [rule(1, MONTH, { name: 'slow' }), rule(1e9, SECOND, { name: 'fast' })]
      await ask(charge(slow), charge(fast, 1e9 - 1))
      expect(await left(fast)).toBe(1)
      await wait(1)
      expect(await left(fast)).toBe(1_000_001)
      expect((await ask(charge(slow))).balances[0].waitMs).toBe(MONTH - 1)
    })

    test.each(ALGORITHMS)('%s neither refills nor freezes when the clock steps back a day', async (algorithm) => {
      const { ask, granted, step, wait } = open(FUTURE + 2 * DAY)
      const limit = charge(rule(5, MINUTE, { algorithm }))
      await granted(5, limit)
      await wait(SECOND)
      step(-DAY)
      const refusal = await ask(limit)
      expect(refusal.kind).toBe('exceeded')
      expect(refusal.balances[0].waitMs).toBeLessThanOrEqual(2 * MINUTE)
      await wait(refusal.balances[0].waitMs)
      expect(await granted(1, limit)).toBe(1)
    })

    test('a small step back across a boundary opens no new window', async () => {
      const { granted, step, wait } = open(FUTURE + HOUR)
      const limit = charge(rule(5, MINUTE, FIXED))
      expect(await granted(2, limit)).toBe(2)
      step(-SECOND)
      expect(await granted(5, limit)).toBe(3)
      await wait(2 * SECOND)
      expect(await granted(5, limit)).toBe(0)
    })
  })

  describe('stacked limits', () => {
    test('refused calls do not drain a shared limit', async () => {
      const { granted } = open()
      const [own, org] = [rule(1), sharedCharge(rule(3, HOUR, { name: 'org' }), 'acme')]
      expect(await granted(3, charge(own, 1, 'a'), org)).toBe(1)
      expect(await granted(1, charge(own, 1, 'b'), org)).toBe(1)
      expect(await granted(3, org)).toBe(1)
    })

    test('only the limit that tripped has a wait', async () => {
      const { ask, granted } = open()
      const charges = [charge(rule(1000, 12 * MONTH, { name: 'year' })), charge(rule(5, MINUTE))]
      await granted(5, ...charges)
      for (let repeat = 0; repeat < 2; repeat++) {
        expect((await ask(...charges)).balances).toMatchObject([
          { remaining: 995, exceeded: undefined, waitMs: 0 },
          { remaining: 0, exceeded: 'rate', waitMs: 12 * SECOND },
        ])
      }
    })

    test('parallel calls admit exactly the budget', async () => {
      const { ask } = open()
      const verdicts = await Promise.all(Array.from({ length: 50 }, () => ask(charge(rule(10)))))
      expect(verdicts.filter(({ kind }) => kind === 'granted')).toHaveLength(10)
    })

    test('no owner or subject can pass for another', async () => {
      const { granted } = open()
      const once = rule(1)
      const owned = [
        ['ab', ''],
        ['a', 'b'],
        ['', 'ab'],
        ['', ''],
        ['undefined', 'ab'],
        ['1:ab', ''],
        ['{}', '}{'],
        ['\ud800', ''],
        ['\ufffd', ''],
      ]
      const charges = [
        ...owned.map(([owner, subject]) => charge(once, 1, owner, subject)),
        sharedCharge(once, 'ab'),
        sharedCharge(once),
        sharedCharge(once, 'x'.repeat(5e6)),
      ]
      for (const each of charges) expect(await granted(2, each)).toBe(1)
    })

    test('a shadow limit counts and reports, and never refuses or delays', async () => {
      const { ask, left } = open()
      const [trial, real] = [rule(1, SECOND, { ...LEAKY, name: 'trial', shadow: true, concurrent: 5 }), rule(10)]
      const verdicts = []
      for (let made = 0; made < 3; made++) verdicts.push(await ask(charge(trial), charge(real)))
      expect(verdicts.map(({ kind, delayMs, balances }) => [kind, delayMs, balances[0].exceeded])).toEqual([
        ['granted', 0, undefined],
        ['granted', 0, undefined],
        ['granted', 0, 'rate'],
      ])
      verdicts[2].refund()
      expect([await left(trial), await left(real)]).toEqual([0, 8])
    })
  })
})
