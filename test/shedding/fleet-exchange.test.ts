import { expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../src/clock.ts'
import { connectRedis } from '../../src/redis/connection.ts'
import { joinFleet } from '../../src/redis/fleet-exchange.ts'
import { OPEN_PLAN } from '../../src/shedding/plan.ts'
import { redisSettings, startRedis } from '../support/redis.ts'
import { fixed, sheddingFor, workOf } from './support.ts'

const eventually = (read) => expect.poll(read, { timeout: 30_000 })

async function redisForTest() {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  return redis
}

async function join(redis, shared, settings = {}) {
  const errors = []
  const log = { info() {}, warn() {}, error: (_, message) => errors.push(message) }
  const link = connectRedis(redisSettings(redis.url, settings), { clock: systemClock, log })
  await link.waitUntilReady(20_000)
  const fleet = joinFleet({ shared }, link, { clock: systemClock, log })
  const leave = async () => {
    await fleet.close()
    await link.close()
  }
  onTestFinished(leave)
  return { errors, leave, crash: () => link.close() }
}

async function gateway(redis, upstream = fixed(12), settings = {}) {
  const { shedding } = sheddingFor({ default: upstream }, systemClock)
  onTestFinished(() => shedding.close())
  return { shedding, load: () => shedding.loads()[0], ...(await join(redis, shedding.shared, settings)) }
}

test('gateways split one limit as they join, leave and crash, and the key expires', async () => {
  const redis = await redisForTest()
  const [first, second, third] = [await gateway(redis), await gateway(redis), await gateway(redis)]
  await eventually(third.load).toMatchObject({ gateways: 3, limit: 12, share: 4 })
  await first.crash()
  await eventually(third.load).toMatchObject({ gateways: 2, share: 6 })
  await second.leave()
  await eventually(third.load).toMatchObject({ gateways: 1, share: 12 })

  const keys = await redis.call('KEYS', '*:fleet:*')
  expect(keys).toEqual([expect.stringMatching(/^test:v1:fleet:\{[\w-]+\}$/)])
  expect(await redis.call('PTTL', keys[0])).toBeGreaterThan(0)
})

test('slots go to the gateway with the more important demand', async () => {
  const redis = await redisForTest()
  const [important, other] = [await gateway(redis), await gateway(redis)]
  await eventually(other.load).toMatchObject({ share: 6 })
  const demand = setInterval(() => important.shedding.acquire(workOf('interactive'), () => {}), 10)
  onTestFinished(() => clearInterval(demand))

  await eventually(important.load).toMatchObject({ inFlight: 12 })
  await eventually(other.load).toMatchObject({ share: 0 })
  const admitsBulk = () => {
    const answer = other.shedding.acquire(workOf('bulk'), () => {})
    if (answer.kind === 'ticket') answer.cancel()
    if (answer.kind === 'permit') answer.release('unmeasured')
    return answer.kind === 'permit'
  }
  await eventually(admitsBulk).toBe(false)
})

test('one gateway leads, and the next carries on from its plan', async () => {
  const redis = await redisForTest()
  const { shedding } = sheddingFor({ default: {} })
  const [{ report }] = shedding.shared.values()
  const member = (plan) => ({
    report,
    plan,
    hear(news) {
      this.news = news
    },
  })
  const plan = { ...OPEN_PLAN, step: 7, limit: 15, steadyLimit: 15 }
  const [leader, follower] = [member(plan), member(plan)]

  const { crash } = await join(redis, new Map([['url', leader]]))
  await eventually(() => leader.news).toEqual({ leads: true, plan, peers: [] })
  await join(redis, new Map([['url', follower]]))
  await eventually(() => follower.news).toEqual({ leads: false, plan, peers: [report] })
  await crash()
  await eventually(() => follower.news).toEqual({ leads: true, plan, peers: [] })
})

test('without Redis a gateway keeps its last share, and rejoins when Redis is back', async () => {
  const redis = await redisForTest()
  const [first] = [await gateway(redis), await gateway(redis)]
  await eventually(first.load).toMatchObject({ gateways: 2, share: 6 })
  await redis.crash()
  await eventually(first.load).toMatchObject({ gateways: 1, share: 6 })
  await redis.restart()
  await eventually(first.load).toMatchObject({ gateways: 2, limit: 12, share: 6 })
})

test('another prefix, another URL and `shared: false` each keep a gateway out of the fleet', async () => {
  const redis = await redisForTest()
  const outsiders = [
    await gateway(redis, fixed(12), { prefix: 'other' }),
    await gateway(redis, { ...fixed(12), urls: ['http://elsewhere'] }),
    await gateway(redis, { ...fixed(12), shared: false }),
  ]
  const [member] = [await gateway(redis), await gateway(redis)]
  await eventually(member.load).toMatchObject({ gateways: 2 })
  for (const { load } of outsiders) expect(load()).toMatchObject({ gateways: 1, share: 12 })
})

test('a report that cannot be read is logged once, and the gateway goes on alone', async () => {
  const redis = await redisForTest()
  const only = await gateway(redis)
  await eventually(() => redis.call('KEYS', '*:fleet:*')).toHaveLength(1)
  const [key] = await redis.call('KEYS', '*:fleet:*')
  await redis.call('HSET', key, '@stranger', '99999999999999 {"step":"soon"}')

  await eventually(() => only.errors).toEqual([expect.stringContaining('cannot read')])
  expect(only.shedding.acquire(workOf(), () => {}).kind).toBe('permit')
})
