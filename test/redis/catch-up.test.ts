import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { RedisStore } from '../../src/redis/quota/quota-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import {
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
import { FUTURE, virtualTimeLinks } from '../support/redis-stores.ts'

const links = await virtualTimeLinks()
const FIXED = { algorithm: 'fixed-window' }

function cutOff(link) {
  link.available = false
  link.stats.outages++
}

function openFleet() {
  const clock = new VirtualClock(FUTURE)
  const link = links.link(clock)
  const join = () => new RedisStore(link, { clock, log: recordingLog() })
  const wait = async (ms = 200) => {
    await links.settled()
    clock.advance(ms)
    for (let round = 0; round < 4; round++) await links.settled()
  }
  return {
    link,
    wait,
    join,
    stores: [join(), join()],
    /** As a gateway that knows nothing finds it in Redis. */
    left: async (each) => (await join().charge([{ ...each, cost: 0 }])).balances[0].remaining,
    async flush() {
      await wait(1)
      await links.client.flushall()
    },
  }
}

describe.each([{}, FIXED, { ...FIXED, align: 'caller' }, { algorithm: 'sliding-window' }, { syncMs: 100 }])(
  'under %o',
  (changes) => {
    const hundred = charge(rule(100, MONTH, changes))

    test('the first call after a flush finds the quota as it was', async () => {
      const {
        stores: [store],
        flush,
        wait,
      } = openFleet()
      await countGranted(store, [hundred], 97)
      await wait(50)
      await flush()
      await wait(50)
      expect(await countGranted(store, [hundred], 10)).toBe(3)
    })

    test('a loss brings back quotas that nobody asks for, as the best informed gateway knew them', async () => {
      const {
        stores: [stale, informed],
        link,
        flush,
        wait,
        left,
      } = openFleet()
      const others = [sharedCharge(hundred.rule, 'acme'), charge(hundred.rule, 1, 'ann', 'general')]
      for (const [store, calls] of [
        [stale, 30],
        [informed, 20],
      ]) {
        await countGranted(store, [hundred, ...others], calls)
        await wait()
      }
      await flush()
      link.stats.losses++
      await wait()
      for (const each of [hundred, ...others]) expect(await left(each)).toBe(50)
    })

    test.each(['whole', 'empty'])(
      'what two gateways granted in an outage is charged once, when Redis returns %s',
      async (how) => {
        const { stores, link, flush, wait, left } = openFleet()
        await countGranted(stores[0], [hundred], 10)
        await wait()
        cutOff(link)
        expect([await countGranted(stores[0], [hundred], 25), await countGranted(stores[1], [hundred], 15)]).toEqual([
          25, 15,
        ])
        await wait()
        if (how === 'empty') await flush()
        link.available = true
        await wait()
        await wait(SECOND)
        expect(await left(hundred)).toBe(50)
      },
    )
  },
)

const ten = charge(rule(10, MONTH, FIXED))

test('an evicted counter comes back with its next call, and so do the others', async () => {
  const {
    stores: [store],
    flush,
    wait,
    left,
  } = openFleet()
  const bob = { ...ten, owner: 'bob' }
  await countGranted(store, [ten, bob], 4)
  await flush()
  await store.charge([ten])
  await wait()
  expect([await left(ten), await left(bob)]).toEqual([5, 6])
})

test('a gateway that knows more corrects a counter that another started afresh', async () => {
  const {
    stores: [informed, ignorant],
    flush,
  } = openFleet()
  await countGranted(informed, [ten], 9)
  await flush()
  await ignorant.charge([ten])
  expect(await countGranted(informed, [ten], 5)).toBe(1)
})

test.each(['reset', 'refund'])('a %s on another gateway is not taken for a loss', async (end) => {
  const {
    stores: [witness, other],
    link,
    wait,
    left,
  } = openFleet()
  const grant = await other.charge([{ ...ten, cost: 10 }])
  await witness.charge([ten])
  await wait(SECOND)
  if (end === 'reset') await other.reset('ann')
  else grant.refund()
  link.stats.losses++
  await wait()
  expect(await left(ten)).toBe(10)
  expect(await countGranted(witness, [ten], 20)).toBe(10)
})

test('a window that has ended is not put back, nor is a short quota', async () => {
  const {
    stores: [store],
    link,
    flush,
    wait,
    left,
  } = openFleet()
  const [daily, brief] = [charge(rule(10, DAY, FIXED)), charge(rule(10, 10 * MINUTE, { name: 'brief' }))]
  await countGranted(store, [daily], 10)
  await wait(DAY)
  await countGranted(store, [brief], 10)
  await flush()
  link.stats.losses++
  await wait()
  expect([await left(daily), await left(brief)]).toEqual([10, 10])
})

test('the first call after an outage is judged with what the outage granted', async () => {
  const {
    stores: [store],
    link,
  } = openFleet()
  cutOff(link)
  await countGranted(store, [ten], 8)
  link.available = true
  expect(await countGranted(store, [ten], 5)).toBe(2)
})

test('in whatever order gateways return from an outage, each grant is charged once', async () => {
  const calls = fc.array(fc.nat(2), { maxLength: 12 })
  const property = fc.asyncProperty(
    calls,
    calls,
    calls,
    fc.boolean(),
    fc.constantFrom({}, FIXED),
    async (before, during, after, emptied, changes) => {
      const { stores, join, link, flush, wait, left } = openFleet()
      const [fleet, each] = [[...stores, join()], charge(rule(100, MONTH, changes))]
      for (const index of before) await fleet[index].charge([each])
      await wait()
      cutOff(link)
      for (const index of during) fleet[index].charge([each])
      if (emptied) await flush()
      link.available = true
      // Those that knew the balance come back in any order, some with several calls at once.
      await Promise.all(after.map((index) => fleet[index].charge([{ ...each, cost: 0 }])))
      if (emptied) link.stats.losses++
      await wait()
      expect(await left(each)).toBe(100 - before.length - during.length)
    },
  )
  await fc.assert(property, { seed: 5, numRuns: 100 })
})

test('refunds and late costs that fall in an outage count afterwards', async () => {
  const {
    stores: [store],
    link,
    wait,
    left,
  } = openFleet()
  const [ann, bob] = ['ann', 'bob'].map((owner) => charge(rule(100, MONTH, FIXED), 20, owner))
  const [cheaper, dearer] = [await store.charge([ann]), await store.charge([bob])]
  cutOff(link)
  cheaper.settle([5])
  dearer.settle([30])
  store.charge([bob]).refund()
  link.available = true
  await wait()
  expect([await left(ann), await left(bob)]).toEqual([95, 70])
})

test('an outage is not charged to the window after it', async () => {
  const {
    stores: [store],
    link,
    wait,
    left,
  } = openFleet()
  const hourly = charge(rule(10, HOUR, FIXED))
  cutOff(link)
  await countGranted(store, [hourly], 8)
  await wait(HOUR)
  await countGranted(store, [hourly], 3)
  link.available = true
  await wait()
  expect(await left(hourly)).toBe(7)
})

test.each(['local', 'allow'])(
  'under onStoreFailure: %s an outage is charged, and leaves no debt',
  async (onStoreFailure) => {
    const { stores, link, wait } = openFleet()
    const daily = charge(rule(10, DAY, { onStoreFailure }))
    cutOff(link)
    for (const store of stores) for (let made = 0; made < 30; made++) store.charge([daily]).settle?.()
    link.available = true
    expect(await Promise.all(stores.map((store) => store.inspect('ann')))).toMatchObject([
      [{ remaining: 0 }],
      [{ remaining: 0 }],
    ])
    await wait(DAY)
    expect(await countGranted(stores[0], [daily], 20)).toBe(10)
  },
)

test('a round expiry is sent as an integer, where Redis 7.2.0 to 7.2.4 would print an exponent', async () => {
  // Those versions pass a Lua number on in its shortest form.
  const asOldRedis = `local real = redis
local redis = { call = function(command, ...)
  if command == 'TIME' then return { 4199999990, 0 } end
  local args = { ... }
  for i, arg in ipairs(args) do
    if type(arg) == 'number' and arg > 0 and arg % 1e8 == 0 then args[i] = string.format('%.0fe+8', arg / 1e8) end
  end
  return real.call(command, unpack(args))
end }
`
  const lua = asOldRedis + readFileSync(new URL('../../lua/quota.lua', import.meta.url), 'utf8')
  const { client } = links
  const clock = new VirtualClock(4_199_999_990_000)
  const link = { ...links.link(clock), runBinary: (_, keys, args) => client.evalBuffer(lua, keys.length, keys, args) }
  const store = new RedisStore(link, { clock, log: recordingLog() })
  await store.charge([charge(rule(5, 10 * SECOND, { ...FIXED, concurrent: 1 }))])
  const keys = await client.keys(`${link.prefix}:*`)
  expect(await Promise.all(keys.map((key) => client.pexpiretime(key)))).toEqual([42e11, 42e11])
})

describe.each([{}, { syncMs: 100 }])('a ban under %o', (changes) => {
  const banning = charge(rule(2, MINUTE, { banMs: HOUR, ...changes }))
  const waitMs = async (store) => (await store.charge([banning])).balances[0].waitMs

  test('that two gateways start together holds once, on a third too, and after a flush', async () => {
    const { stores, join, wait, flush } = openFleet()
    await Promise.all(stores.map((store) => countGranted(store, [banning], 5)))
    await wait(10 * MINUTE)
    expect(await waitMs(join())).toBe(50 * MINUTE)
    await flush()
    expect([await waitMs(stores[0]), await waitMs(join())]).toEqual([50 * MINUTE - 1, 50 * MINUTE - 1])
  })

  test('that starts in an outage reaches the others for the rest of its time', async () => {
    const { stores, link, wait } = openFleet()
    cutOff(link)
    await countGranted(stores[0], [banning], 3)
    await wait(30 * MINUTE - 200)
    link.available = true
    await wait()
    expect(await waitMs(stores[1])).toBeCloseTo(30 * MINUTE, -1)
  })
})

test('an old balance, recalled for a refusal by another limit, bans nobody', async () => {
  const { stores } = openFleet()
  const [banning, tight] = [charge(rule(2, DAY, { banMs: HOUR })), sharedCharge(rule(1, DAY, { name: 'tight' }))]
  await countGranted(stores[0], [banning], 2)
  await countGranted(stores[0], [tight], 2)
  await stores[1].reset('ann')
  await stores[0].charge([tight, banning])
  expect(await countGranted(stores[1], [banning], 2)).toBe(2)
})
