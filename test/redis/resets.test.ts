import { afterAll, expect, onTestFinished, test } from 'vitest'
import { connectRedis } from '../../src/redis/connection/connection.ts'
import { RedisStore } from '../../src/redis/quota/quota-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { policyOf } from '../policy/harness.ts'
import { charge, countGranted, MONTH, recordingLog, rule, SECOND } from '../support/quota.ts'
import { startRedis } from '../support/redis.ts'
import { PATIENTLY } from '../support/redis-stores.ts'

const redis = await startRedis()
afterAll(() => redis.stop())
const settings = policyOf(`redis: { url: "${redis.url}", timeout: 1h }`).redis
const ten = rule(10, MONTH, { algorithm: 'fixed-window' })

/** A gateway whose timers run only when the test says. */
async function gateway() {
  const tools = { clock: new VirtualClock(Date.now()), log: recordingLog() }
  const link = connectRedis(settings, tools)
  const store = new RedisStore(link, tools)
  onTestFinished(() => link.close())
  await link.waitUntilReady(PATIENTLY.timeout)
  return {
    store,
    spend: (calls, owner) => countGranted(store, [charge(ten, 1, owner)], calls),
    async wait(seconds) {
      for (let second = 0; second < seconds; second++) {
        tools.clock.advance(SECOND)
        for (let round = 0; round < 3; round++) await store.inspect('nobody')
      }
    },
  }
}

test('an idle gateway hears of a reset, and so puts back only what came after it', async () => {
  const [idle, operator] = [await gateway(), await gateway()]
  for (const owner of ['ann', 'bob', 'cat']) await idle.spend(10, owner)
  await idle.wait(2)
  await operator.store.reset('ann')
  await operator.store.reset('bob')
  await operator.store.close()
  await idle.spend(3, 'bob')
  await idle.wait(15)
  await redis.call('FLUSHALL')
  expect([await idle.spend(20, 'ann'), await idle.spend(20, 'bob'), await idle.spend(20, 'cat')]).toEqual([10, 7, 0])
})

test('a reset that Redis loses before the others have heard is made again', async () => {
  const [stale, operator] = [await gateway(), await gateway()]
  await stale.spend(10, 'dan')
  await operator.store.reset('dan')
  await redis.call('FLUSHALL')
  await stale.spend(1, 'dan')
  await operator.wait(1)
  await stale.wait(1)
  expect(await stale.spend(4, 'dan')).toBe(4)
  await operator.wait(25)
  expect(await stale.spend(20, 'dan')).toBe(6)
  await redis.call('FLUSHALL')
  await operator.wait(2)
  expect(await stale.spend(1, 'dan')).toBe(0)
})
