import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { systemClock } from '../../src/clock.ts'
import { ALGORITHMS, charge, countGranted, DAY, HOUR, MINUTE, MONTH, rule, sharedCharge } from '../support/quota.ts'
import { redisSettings, startRedis } from '../support/redis.ts'
import { PATIENTLY, readyStore } from '../support/redis-stores.ts'

let redis
beforeAll(async () => {
  redis = await startRedis()
})
afterAll(() => redis.stop())

const newFleet = () => redisSettings(redis.url, { prefix: randomUUID() })
const counterKeys = ({ prefix }) => redis.call('KEYS', `${prefix}:q1:{[0-9a-f]*`)
const grantedOf = (verdicts) => verdicts.filter(({ kind }) => kind === 'granted').length

test.each([
  { gateways: 10, calls: 1000, budget: 137 },
  { gateways: 2, calls: 50, budget: 10 },
])('$gateways gateways racing on one key admit exactly $budget', async ({ gateways, calls, budget }) => {
  const settings = newFleet()
  const fleet = await Promise.all(Array.from({ length: gateways }, () => readyStore(settings)))
  const limit = [charge(rule(budget, MONTH))]
  const callers = Array.from({ length: 50 }, (_, index) =>
    countGranted(fleet[index % gateways].store, limit, calls / 50),
  )
  expect((await Promise.all(callers)).reduce((sum, granted) => sum + granted)).toBe(budget)
  expect(fleet.map(({ link }) => link.stats.failures)).toEqual(Array(gateways).fill(0))
})

test('gateways whose clocks are far apart admit the same total as one', async () => {
  const settings = newFleet()
  const ahead = await readyStore(settings, { ...systemClock, unixMs: () => Date.now() + 12 * HOUR })
  const right = await readyStore(settings)
  const limit = [charge(rule(10, DAY))]
  let granted = 0
  for (let round = 0; round < 10; round++)
    for (const { store } of [right, ahead]) granted += await countGranted(store, limit, 1)
  expect(granted).toBe(10)
  expect(ahead.log.lines).toMatchObject([{ level: 'warn', message: expect.stringContaining('clock') }])
})

test("one turn's checks share a call, five limits each, up to a cap", async () => {
  const { store, link } = await readyStore(newFleet())
  const limits = ['a', 'b', 'c', 'd', 'e'].map((name) => rule(1000, HOUR, { name }))
  const turn = (requests) =>
    Array.from({ length: requests }, (_, id) =>
      store.charge(
        limits.map((limit, index) => (index < 3 ? charge(limit, 1, `caller ${id}`) : sharedCharge(limit, limit.name))),
      ),
    )
  expect(grantedOf(await Promise.all(turn(20)))).toBe(20)
  expect(link.stats.calls).toBe(1)
  expect(grantedOf(await Promise.all(turn(260)))).toBe(260)
  expect(link.stats).toMatchObject({ calls: 11, failures: 0 })
})

test('every key outlives its counters and then expires, and none holds an id or a subject', async () => {
  const settings = newFleet()
  const { store } = await readyStore(settings)
  const limits = ALGORITHMS.map((algorithm) =>
    rule(7, DAY, { name: algorithm, algorithm, align: 'caller', concurrent: 2 }),
  )
  const longest = new Map()
  for (const limit of limits) {
    const { balances } = await store.charge([sharedCharge(limit, `secret-${limit.name}`, 3)])
    longest.set(limit.name, balances[0].fullInMs)
  }
  // A later, shorter counter must not cut its hash's life short.
  await store.charge([charge(rule(5, MONTH), 5, 'secret-id', 'secret-subject')])
  await store.charge([charge(rule(5, MINUTE, { name: 'minute' }), 5, 'secret-id')])
  longest.set('limit', MONTH)

  const keys = await counterKeys(settings)
  expect(keys).toHaveLength(9)
  for (const key of keys) {
    const lifetimeMs = await redis.call('PTTL', key)
    expect(lifetimeMs).toBeGreaterThan(0)
    const fields = key.endsWith('}') ? await redis.call('HKEYS', key) : []
    expect(key + fields).not.toContain('secret')
    if (fields.length === 0) continue
    const fullInMs = Math.max(...fields.map((field) => longest.get(field.split(':')[0]) ?? 0))
    expect(lifetimeMs).toBeGreaterThan(fullInMs - MINUTE)
    expect(lifetimeMs).toBeLessThan(fullInMs + 11_000)
  }
})

test('a counter that refills in under a millisecond still leaves a key that expires', async () => {
  const settings = newFleet()
  const { store, link } = await readyStore(settings)
  await store.charge([charge(rule(1e9, 1000), 0.3)])
  expect(link.stats.failures).toBe(0)
  await expect.poll(() => counterKeys(settings), PATIENTLY).toEqual([])
})

test('closing sends the refunds and releases that are pending', async () => {
  const settings = newFleet()
  const [leaving, staying] = [await readyStore(settings), await readyStore(settings)]
  const limit = [charge(rule(10, MONTH, { concurrent: 2 }), 4)]
  await leaving.store.charge(limit)
  ;(await leaving.store.charge(limit)).refund()
  await leaving.store.close()
  expect(await staying.store.inspect('ann')).toMatchObject([{ remaining: 6, inFlight: 0 }])
})
