import { describe, expect, test } from 'vitest'
import { charge, DAY, HOUR, MINUTE, MONTH, rule, SECOND } from '../support/quota.ts'
import { FIXED, onBothStores, SLIDING } from './both-stores.ts'

onBothStores((open) => {
  describe('settling', () => {
    test('moves a reserve to its final cost, once', async () => {
      const { ask, left } = open()
      const tokens = rule(1000)
      const verdict = await ask(charge(tokens, 500))
      verdict.settle([120])
      verdict.refund()
      verdict.settle([900])
      expect(await left(tokens)).toBe(880)
    })

    test('debt holds back costs not yet known, and never free requests', async () => {
      const { ask } = open()
      const seconds = rule(60, MINUTE, { settlement: { counts: () => true, actual: [{ from: 'seconds' }] } })
      ;(await ask(charge(seconds, 0))).settle([90])
      expect(await ask(charge(seconds, 0))).toMatchObject({
        kind: 'exceeded',
        balances: [{ remaining: 0, waitMs: 30_001 }],
      })
      expect((await ask(charge(rule(60, MINUTE), 0))).kind).toBe('granted')
    })

    test.each([Number.NaN, -5])('a final cost of %d leaves the charge', async (cost) => {
      const { ask, left } = open()
      ;(await ask(charge(rule(10), 4))).settle([cost])
      expect(await left(rule(10))).toBe(6)
    })

    test('an absurd final cost is a debt of a thousand periods', async () => {
      const { ask } = open()
      ;(await ask(charge(rule(10, SECOND)))).settle([1e300])
      expect((await ask(charge(rule(10, SECOND)))).balances[0].fullInMs).toBe(1001 * SECOND)
    })

    test.each([{}, FIXED, { ...FIXED, align: 'caller' }, SLIDING])(
      'a late refund mints nothing under %o',
      async (changes) => {
        const { ask, left, wait } = open()
        const limit = rule(10, MINUTE, changes)
        const early = await ask(charge(limit, 10))
        await wait(2 * MINUTE)
        await ask(charge(limit, 7))
        early.refund()
        expect(await left(limit)).toBe(3)
      },
    )

    test("a sliding window's refund goes to the window that was charged", async () => {
      const { ask, left, wait } = open()
      const limit = rule(10, MINUTE, SLIDING)
      const early = await ask(charge(limit, 10))
      await wait(90 * SECOND)
      await ask(charge(limit, 4))
      early.refund()
      expect(await left(limit)).toBe(6)
    })

    test('a cost found after the window turned is charged to the new one', async () => {
      const { ask, left, wait } = open()
      const early = await ask(charge(rule(10, MINUTE, FIXED)))
      await wait(MINUTE)
      early.settle([5])
      expect(await left(rule(10, MINUTE, FIXED))).toBe(6)
    })
  })

  describe('a changed rule', () => {
    test('keeps what a bucket has used, and puts nobody in debt', async () => {
      const { ask, left } = open()
      await ask(charge(rule(100), 3))
      expect(await left(rule(10))).toBe(7)
      await ask(charge(rule(10), 7))
      expect((await ask(charge(rule(5)))).balances).toMatchObject([{ remaining: 0, waitMs: HOUR / 5 }])
      expect(await left(rule(100))).toBe(90)
    })

    test('keeps a debt', async () => {
      const { ask, left } = open()
      ;(await ask(charge(rule(10)))).settle([25])
      expect((await ask(charge(rule(5)))).balances[0].fullInMs).toBe(4 * HOUR)
      expect(await left(rule(100))).toBe(80)
    })

    test('that is a raise helps at once', async () => {
      const { granted, left } = open()
      await granted(11, charge(rule(10, MONTH)))
      expect(await left(rule(10_000, MONTH))).toBe(9990)
    })

    test.each([
      [5, 99_994],
      [5000, 95_000],
    ])('that was a typo in the amount costs nothing, with %d used', async (used, remaining) => {
      const { ask, left } = open()
      await ask(charge(rule(100_000, MONTH), used))
      await ask(charge(rule(100, MONTH)))
      expect(await left(rule(100_000, MONTH))).toBe(remaining)
    })

    test('that was a typo in the period gives nothing', async () => {
      const { ask, granted } = open()
      await ask(charge(rule(100, MONTH, FIXED), 90))
      expect(await granted(1, charge(rule(10, DAY, FIXED)))).toBe(0)
      expect(await granted(20, charge(rule(100, MONTH, FIXED)))).toBe(10)
    })

    test.each([{}, FIXED, SLIDING])(
      'is undone whole after the mistaken rule has refilled, under %o',
      async (changes) => {
        const { store, ask, left, wait } = open()
        await ask(charge(rule(100, MONTH, changes), 90))
        for (const amount of [100, 200]) {
          await left(rule(amount, MINUTE, changes))
          await wait(2 * MINUTE)
          ;(await ask(charge(rule(amount, MINUTE, changes), 5))).settle([3])
          expect(await store.inspect('ann')).toMatchObject([{ limit: 'limit', capacity: amount }])
        }
        await wait(2 * MINUTE)
        expect(await left(rule(150, MONTH, changes))).toBe(54)
      },
    )

    test('is undone whole after the rate was removed, and not after a reset', async () => {
      const { store, ask, left } = open()
      const [monthly, unlimited] = [rule(100, MONTH), rule(undefined, HOUR, { concurrent: 5 })]
      await ask(charge(monthly, 90))
      ;(await ask(charge(unlimited))).settle()
      expect(await left(monthly)).toBe(10)
      ;(await ask(charge(unlimited))).settle()
      await store.reset('ann')
      await ask(charge(unlimited))
      expect(await left(monthly)).toBe(100)
    })

    test('that was generous leaves no debt when it is undone', async () => {
      const { ask } = open()
      await ask(charge(rule(10, DAY), 5))
      await ask(charge(rule(10_000, DAY), 5000))
      expect((await ask(charge(rule(10, DAY)))).balances[0].fullInMs).toBe(DAY)
    })

    test('keeps what a window has used, so that raising it helps at once and toggling it never does', async () => {
      const { granted } = open()
      const counts = []
      for (const amount of [10, 5, 10, 14]) counts.push(await granted(20, charge(rule(amount, DAY, FIXED))))
      expect(counts).toEqual([10, 0, 0, 4])
    })

    test('keeps what was used across algorithms', async () => {
      const { ask, left } = open()
      await ask(charge(rule(10), 6))
      for (const changes of [FIXED, SLIDING, {}]) expect(await left(rule(10, HOUR, changes))).toBe(4)
    })

    test('that is slower holds an empty bucket beyond its old refill', async () => {
      const { granted, wait } = open()
      await granted(5, charge(rule(5, MINUTE)))
      expect(await granted(1, charge(rule(5, DAY)))).toBe(0)
      await wait(HOUR)
      expect(await granted(1, charge(rule(5, DAY)))).toBe(0)
    })

    test('is not undone by a request that began under the old one', async () => {
      const { ask, left, wait } = open()
      const early = await ask(charge(rule(10), 5))
      await left(rule(3600))
      await wait(100 * SECOND)
      early.settle([6])
      expect(await left(rule(3600))).toBe(3599)
    })
  })

  describe('concurrency', () => {
    test.each(['settle', 'refund'])('%s frees a lease, once', async (end) => {
      const { ask, granted } = open()
      const two = charge(rule(undefined, HOUR, { concurrent: 2 }))
      const [first, second] = [await ask(two), await ask(two)]
      expect([first.balances[0].remaining, second.balances[0].remaining]).toEqual([1, 0])
      expect(await ask(two)).toMatchObject({ kind: 'exceeded', balances: [{ exceeded: 'concurrent' }] })
      first[end]()
      first[end]()
      expect(await granted(3, two)).toBe(1)
    })

    test('a refusal of either kind takes neither tokens nor a lease', async () => {
      const { ask, granted } = open()
      const both = rule(3, HOUR, { concurrent: 1 })
      const first = await ask(charge(both))
      expect(await granted(3, charge(both))).toBe(0)
      first.settle()
      expect(await granted(1, charge(both, 3))).toBe(0)
      expect(await granted(1, charge(both, 2))).toBe(1)
    })
  })

  test("inspect lists a caller's counters, and reset refills only those", async () => {
    const { store, ask, granted, wait } = open()
    const [tier, channel] = [rule(10, HOUR, { name: 'free' }), rule(1, HOUR, { ...FIXED, name: 'channel' })]
    const slots = rule(undefined, HOUR, { name: 'slots', concurrent: 4 })
    await ask(charge(rule(5, SECOND, { name: 'brief' })))
    await wait(SECOND)
    await ask(charge(tier, 10), charge(channel, 1, 'ann', 'general'), charge(slots), charge(tier, 10, 'bob'))
    const lease = { limit: 'slots', capacity: 4, remaining: 3, fullInMs: 0, inFlight: 1 }
    expect(await store.inspect('ann')).toEqual([
      {
        limit: 'channel',
        subject: expect.stringMatching(/^[0-9a-f]{13}$/),
        capacity: 1,
        remaining: 0,
        fullInMs: HOUR - SECOND,
      },
      { limit: 'free', capacity: 10, remaining: 0, fullInMs: HOUR },
      lease,
    ])
    expect(await granted(1, charge(tier))).toBe(0)

    await store.reset('ann')
    expect(await granted(1, charge(tier, 10), charge(channel, 1, 'ann', 'general'))).toBe(1)
    expect(await granted(1, charge(tier, 1, 'bob'))).toBe(0)
    expect(await granted(5, charge(slots))).toBe(3)
    expect(await store.inspect('nobody')).toEqual([])
  })
})
