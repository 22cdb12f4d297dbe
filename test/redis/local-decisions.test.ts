import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { RedisStore } from '../../src/redis/quota/quota-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { charge, countGranted, DAY, HOUR, MINUTE, recordingLog, rule, SECOND } from '../support/quota.ts'
import { seededRandom } from '../support/random.ts'
import { FUTURE, virtualTimeLinks } from '../support/redis-stores.ts'

const links = await virtualTimeLinks()

function openFleet(size) {
  const clock = new VirtualClock(FUTURE)
  const link = links.link(clock, randomUUID())
  const join = (ownClock = clock) => new RedisStore(link, { clock: ownClock, log: recordingLog() })
  const wait = async (ms, stepMs = 50) => {
    await links.settled()
    for (let passed = 0; passed < ms; passed += stepMs) {
      clock.advance(Math.min(stepMs, ms - passed))
      await links.settled()
    }
  }
  return { stores: Array.from({ length: size }, () => join()), clock, link, join, wait }
}

describe.each([undefined, 100, 10 * SECOND])('an empty key, with sync %s', (syncMs) => {
  const limit = rule(5, DAY, { algorithm: 'fixed-window', syncMs })

  async function exhaust() {
    const fleet = openFleet(2)
    const [flooded, other] = fleet.stores
    const grant = await other.charge([charge(limit, 5)])
    expect((await flooded.charge([charge(limit)])).kind).toBe('exceeded')
    /** The flood goes on for a second, and this many of its requests pass. */
    const flood = async (under = limit) => {
      let granted = 0
      for (let step = 0; step < 20; step++) {
        granted += await countGranted(flooded, [charge(under)], 50)
        await fleet.wait(50)
      }
      return granted
    }
    return { ...fleet, flooded, other, grant, flood }
  }

  test('is refused at once, and a flood costs Redis almost nothing', async () => {
    const { flooded, link, flood } = await exhaust()
    expect(flooded.charge([charge(limit)])).toMatchObject({ kind: 'exceeded', balances: [{ waitMs: DAY }] })
    const before = link.stats.calls
    expect(await flood()).toBe(0)
    expect(link.stats.calls - before).toBeLessThanOrEqual(syncMs === 100 ? 20 : 1)
  })

  test('passes within a second of a refund on another gateway', async () => {
    const { grant, other, flood } = await exhaust()
    grant.refund()
    await other.close()
    expect(await flood()).toBe(5)
  })

  test('passes within a second of a reset on another gateway', async () => {
    const { other, flood } = await exhaust()
    await other.reset('ann')
    expect(await flood()).toBe(5)
  })

  test('passes within a second of a raised limit', async () => {
    expect(await (await exhaust()).flood({ ...limit, rate: { ...limit.rate, amount: 8 } })).toBe(3)
  })
})

test('a remembered refusal stops neither a cheaper request nor one at the advertised time', async () => {
  const {
    stores: [store],
    wait,
  } = openFleet(1)
  const limit = rule(100, SECOND)
  await store.charge([charge(limit, 90)])
  expect((await store.charge([charge(limit, 20)])).kind).toBe('exceeded')
  expect((await store.charge([charge(limit, 10)])).kind).toBe('granted')
  await wait(store.charge([charge(limit, 20)]).balances[0].waitMs)
  expect((await store.charge([charge(limit, 20)])).kind).toBe('granted')
})

describe('sync', () => {
  /** Offers a steady rate over ten gateways with Zipf(1.0) skew, whose reports are out of step. */
  async function offer(limit, perSecond, seconds) {
    const { stores, link, wait } = openFleet(10)
    const random = seededRandom(7)
    // 2,520 is the least number that 1 to 10 all divide.
    const tickets = stores.flatMap((store, rank) => Array(2520 / (rank + 1)).fill(store))
    const pick = () => tickets[Math.floor(random() * tickets.length)]
    const verdicts = []
    for (let step = 0; step < seconds * 200; step++) {
      for (let made = 0; made < perSecond / 200; made++) verdicts.push(pick().charge([charge(limit)]))
      await wait(5)
    }
    const local = verdicts.filter((verdict) => !(verdict instanceof Promise)).length
    const granted = (await Promise.all(verdicts)).filter(({ kind }) => kind === 'granted').length
    await Promise.all(stores.map((store) => store.close()))
    return { granted, local, calls: link.stats.calls, counters: await stores[0].inspect('ann') }
  }

  test.each(['token-bucket', 'fixed-window', 'sliding-window'])(
    'a %s of 1,000/s never refuses 800/s',
    async (algorithm) => {
      const { granted, local, calls } = await offer(rule(1000, SECOND, { algorithm, syncMs: 100 }), 800, 3)
      expect(granted).toBe(2400)
      expect(local).toBeGreaterThan(2200)
      expect(calls).toBeLessThan(800)
    },
  )

  test.each([
    ['fixed-window', MINUTE, 1000],
    ['token-bucket', SECOND, 3000],
  ])("a %s's overshoot stays within offered rate × interval", async (algorithm, periodMs, budget) => {
    const { granted } = await offer(rule(1000, periodMs, { algorithm, syncMs: 100 }), 3000, 2)
    expect(granted).toBeGreaterThan(budget - 300)
    expect(granted).toBeLessThanOrEqual(budget + 300)
  })

  test('every grant reaches Redis once', async () => {
    const { granted, counters } = await offer(rule(1e6, DAY, { algorithm: 'fixed-window', syncMs: 100 }), 1000, 1)
    expect(counters).toMatchObject([{ remaining: 1e6 - granted }])
  })

  test('a slow caller is counted exactly, however many gateways it visits', async () => {
    const { stores, wait } = openFleet(4)
    let granted = 0
    for (const store of [...stores, ...stores, ...stores]) {
      granted += await countGranted(store, [charge(rule(5, HOUR, { syncMs: 100 }))], 1)
      await wait(100)
    }
    expect(granted).toBe(5)
  })

  test('settlements are batched too, and a refund after its report still counts', async () => {
    const {
      stores: [store],
      link,
      wait,
    } = openFleet(1)
    const tokens = rule(1000, DAY, { syncMs: 100 })
    await store.charge([charge(tokens, 0)])
    const reported = store.charge([charge(tokens, 100)])
    for (let made = 0; made < 20; made++) store.charge([charge(tokens, 10)]).settle([3])
    await wait(50)
    expect(link.stats.calls).toBe(2)
    reported.refund()
    expect(await store.inspect('ann')).toMatchObject([{ remaining: 940 }])
  })

  test('a synced and an exact limit are charged together or not at all', async () => {
    const {
      stores: [store],
    } = openFleet(1)
    const [synced, exact] = [rule(10, DAY, { name: 'a', syncMs: 100 }), rule(3, DAY, { name: 'b' })]
    expect(await countGranted(store, [charge(synced), charge(exact)], 8)).toBe(3)
    expect(await countGranted(store, [charge(synced), charge(rule(50, DAY, { name: 'c' }))], 20)).toBe(7)
    expect((await store.inspect('ann')).map(({ remaining }) => remaining)).toEqual([0, 0, 43])
  })
})

describe('leases', () => {
  const one = [charge(rule(undefined, HOUR, { concurrent: 1 }))]

  test('hold across the fleet for as long as a request runs, and a refusal is never remembered', async () => {
    const {
      stores: [busy, other],
      wait,
    } = openFleet(2)
    const running = await busy.charge(one)
    await wait(MINUTE, SECOND)
    expect(await other.inspect('ann')).toMatchObject([{ inFlight: 1 }])
    expect((await other.charge(one)).kind).toBe('exceeded')
    running.settle()
    expect((await other.charge(one)).kind).toBe('granted')
  })

  test('expire ten seconds after their gateway crashes', async () => {
    const {
      stores: [survivor],
      clock,
      join,
      wait,
    } = openFleet(1)
    const crashed = join({ nowMs: () => clock.nowMs(), unixMs: () => clock.unixMs(), after: () => ({ cancel() {} }) })
    await crashed.charge(one)
    await wait(9 * SECOND, SECOND)
    expect((await survivor.charge(one)).kind).toBe('exceeded')
    await wait(SECOND, SECOND)
    expect((await survivor.charge(one)).kind).toBe('granted')
  })

  test('come back after a flush', async () => {
    const {
      stores: [busy, other],
      wait,
    } = openFleet(2)
    await busy.charge(one)
    await links.client.call('FLUSHALL')
    await wait(2 * SECOND, SECOND)
    expect((await other.charge(one)).kind).toBe('exceeded')
  })
})

test("a crashed gateway's unanswered requests are awaited for a minute at most, however busy the counter", async () => {
  const {
    stores: [crashed, survivor],
    wait,
  } = openFleet(2)
  const login = [charge(rule(2, DAY, { settlement: { counts: (status) => status === 401, limitsFailures: true } }))]
  await crashed.charge(login)
  const awaited = []
  for (let round = 0; round < 4; round++) {
    const grant = await survivor.charge(login)
    grant.answered(200)
    awaited.push((await survivor.charge([{ ...login[0], cost: 2 }])).balances[0].awaitsAnswers)
    await wait(20 * SECOND, 20 * SECOND)
  }
  expect(awaited).toEqual([true, true, true, undefined])
})

test("rotating subjects do not pile up in a caller's hash", async () => {
  const {
    stores: [store],
    link,
    wait,
  } = openFleet(1)
  await store.charge([charge(rule(1, DAY, { name: 'daily' }))])
  for (let second = 0; second < 30; second++) {
    await Promise.all(
      Array.from({ length: 50 }, (_, at) => store.charge([charge(rule(1, SECOND), 1, 'ann', `${second}/${at}`)])),
    )
    await wait(2 * SECOND, SECOND)
  }
  const [key] = await links.client.call('KEYS', `${link.prefix}:*`)
  expect(await links.client.call('HLEN', key)).toBeLessThan(200)
  expect(await store.inspect('ann')).toMatchObject([{ limit: 'daily', remaining: 0 }])
})
