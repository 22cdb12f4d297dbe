import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { RedisStore } from '../../src/redis/quota-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import {
  ALGORITHMS,
  charge,
  countGranted,
  DAY,
  HOUR,
  MINUTE,
  MONTH,
  recordingLog,
  rule,
  SECOND,
  sharedCharge,
} from '../support/quota.ts'
import { startRedis } from '../support/redis.ts'
import { FUTURE, virtualTimeLinks } from '../support/redis-stores.ts'

let redis
let links
beforeAll(async () => {
  redis = await startRedis()
  links = virtualTimeLinks(redis.url)
})
afterAll(async () => {
  links.client.disconnect()
  await redis.stop()
})

const FIXED = { algorithm: 'fixed-window' }
const SLIDING = { algorithm: 'sliding-window' }
const LEAKY = { algorithm: 'leaky-bucket' }

describe.each(['memory', 'redis'])('in %s', (where) => {
  function open(originUnixMs = FUTURE) {
    const time = new VirtualClock(originUnixMs)
    let stepMs = 0
    // No timer runs, so that a month can pass in one step.
    const clock = { nowMs: () => time.nowMs(), unixMs: () => time.unixMs() + stepMs, after: () => ({ cancel() {} }) }
    const store =
      where === 'memory' ? new MemoryStore(clock) : new RedisStore(links.link(clock), { clock, log: recordingLog() })
    return {
      store,
      ask: (...charges) => store.charge(charges),
      granted: (count, ...charges) => countGranted(store, charges, count),
      left: async (limit) => (await store.charge([charge(limit, 0)])).balances[0].remaining,
      async wait(ms) {
        await links.settled()
        time.advance(ms)
      },
      step(ms) {
        stepMs += ms
      },
    }
  }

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
      const seconds = rule(60, MINUTE, { settlement: { counts: () => true, actual: { from: 'seconds' } } })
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
    test("clamps a bucket's balance and never refills it", async () => {
      const { ask, left } = open()
      await ask(charge(rule(100), 3))
      expect(await left(rule(10))).toBe(10)
      await ask(charge(rule(10), 7))
      expect([await left(rule(5)), await left(rule(100))]).toEqual([3, 3])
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
      expect(await left(rule(3600))).toBe(104)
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
