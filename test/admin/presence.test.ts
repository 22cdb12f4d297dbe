import { setImmediate } from 'node:timers/promises'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../src/clock.ts'
import { connectRedis } from '../../src/redis/connection/connection.ts'
import { redisSettings, startRedis } from '../support/redis.ts'
import { NOON, POLICY, replica, startAdmin } from './rig.ts'

const quiet = { info() {}, warn() {}, error() {} }
let redis
beforeAll(async () => {
  redis = await startRedis()
})
afterAll(() => redis.stop())

/** A link to the real Redis that records its calls. `intercept` may stand in for one. */
async function watchedLink(prefix) {
  const real = connectRedis(redisSettings(redis.url, { prefix }), { clock: systemClock, log: quiet })
  onTestFinished(() => real.close())
  await real.waitUntilReady(30_000)
  const link = {
    prefix,
    available: true,
    stats: { outages: 0, losses: 0 },
    calls: [],
    intercept: undefined,
    run(script, keys, args) {
      const send = () => real.run(script, keys, args)
      const reply = link.intercept?.(script, send) ?? send()
      link.calls.push({ script, args, reply })
      return reply
    },
  }
  return link
}

async function join(prefix) {
  const link = await watchedLink(prefix)
  const gateway = await startAdmin({ link })
  const settle = async () => {
    for (const { calls } of new Set([link, gateway.state.link ?? link])) {
      await Promise.allSettled(calls.map(({ reply }) => reply))
      await setImmediate()
    }
  }
  await settle()
  return {
    ...gateway,
    link,
    /** Lets virtual seconds pass, each with its calls answered. */
    async pass(seconds, eachSecond = () => {}) {
      for (let second = 0; second < seconds; second++) {
        eachSecond(second)
        gateway.clock.advance(1000)
        await settle()
      }
    },
    serve(requests) {
      for (let each = 0; each < requests; each++) gateway.observer.ended(gateway.request('GET /'), 'answered', 200, 1)
    },
    incidents: async () => (await gateway.dashboard()).incidents,
    others: async () => (await gateway.api('fleet')).body.gateways.slice(1),
    dashboard: async () => (await (await fetch(`${gateway.url}/dashboard/state`)).json()).fleet,
  }
}

test('an idle gateway makes one call in ten seconds', async () => {
  const a = await join('idle')
  a.state.load = { unloadedMs: new Map([['GET /search', 30]]) }
  a.link.calls.length = 0
  await a.pass(9)
  expect(a.link.calls).toHaveLength(0)
  await a.pass(51)
  expect(a.link.calls).toHaveLength(6)
})

test('in a busy fleet of fifty, each gateway makes one call a second and reads nothing until it is asked', async () => {
  const fleet = await Promise.all(Array.from({ length: 50 }, () => join('fifty')))
  for (const gateway of fleet) gateway.link.calls.length = 0
  await Promise.all(fleet.map((gateway) => gateway.pass(10, (second) => gateway.serve(second + 1))))
  for (const { link } of fleet) {
    expect(await Promise.all(link.calls.map(({ reply }) => reply))).toEqual(Array(10).fill(null))
    expect(link.calls.filter(({ args }) => args.at(-1) !== '')).toHaveLength(2)
  }
  expect(await fleet[0].others()).toMatchObject(Array(49).fill({ servedRps: 10 }))
})

test('each change shows after one second', async () => {
  const [a, b] = await Promise.all([join('news'), join('news')])
  const expectShown = async (presence) => {
    await b.pass(1)
    expect(await a.others()).toMatchObject([presence])
  }
  b.usePolicy(POLICY.replace('100/h', '200/h'))
  await expectShown({ policyDigest: b.state.policy.digest })
  b.observer.reloaded(false)
  await expectShown({ lastReloadSucceeded: false })
  b.serve(3)
  await expectShown({ servedRps: 3 })
  await expectShown({ servedRps: 0 })
  b.state.unreadyReason = 'draining'
  await expectShown({ ready: false })
})

test('a crashed gateway drops out after 25 seconds though nobody writes, and is an incident for 15 minutes', async () => {
  const [a, b] = await Promise.all([join('crash'), join('crash')])
  b.state.load = { unloadedMs: new Map([['GET /search', 30]]) }
  await b.pass(10)
  const [{ id, host }] = await a.others()
  const measured = async () => (await a.api('endpoints')).body.msPerToken
  expect(await measured()).toBe(30)

  // Redis keeps its own time, so the test ages the record instead.
  const age = (ms) => redis.call('ZINCRBY', 'crash:o2:{operator}:expiries', -ms, id)
  await age(10_000)
  expect(await a.others()).toHaveLength(1)
  await age(15_000)
  expect([await a.others(), await measured()]).toEqual([[], null])

  const sizes = () =>
    Promise.all(['presence', 'latencies'].map((name) => redis.call('HLEN', `crash:o2:{operator}:${name}`)))
  await a.pass(10)
  const expiryUnixMs = Number(await redis.call('ZSCORE', 'crash:o2:{operator}:expiries', id))
  expect(await a.incidents()).toMatchObject([
    { severity: 'warn', title: `Gateway ${host} (${id}) has stopped reporting`, sinceUnixMs: expiryUnixMs - 25_000 },
  ])
  expect(await sizes()).toEqual([2, 1])

  await age(15 * 60_000)
  await a.pass(10)
  expect([await a.incidents(), await sizes()]).toEqual([[], [1, 1]])
})

test('a gateway that has lost Redis is an incident until it is back', async () => {
  const [a, b] = await Promise.all([join('cut'), join('cut')])
  const [{ id }] = await a.others()
  await redis.call('ZINCRBY', 'cut:o2:{operator}:expiries', -25_000, id)
  expect(await a.incidents()).toMatchObject([{ kind: 'gateway-silent' }])
  await Promise.all([a.pass(10), b.pass(10)])
  expect(await a.incidents()).toEqual([])
})

test('a loop of crashes leaves the last fifty in Redis', async () => {
  const a = await join('loop')
  const [own] = (await a.api('fleet')).body.gateways
  for (let each = 0; each < 60; each++) {
    await redis.call('ZADD', 'loop:o2:{operator}:expiries', Date.now() - 60_000 + each, `g${each}`)
    await redis.call('HSET', 'loop:o2:{operator}:presence', `g${each}`, JSON.stringify({ ...own, id: `g${each}` }))
  }
  await a.pass(10)
  expect(await a.incidents()).toMatchObject([
    { title: '50 gateways have stopped reporting', detail: expect.stringMatching(/\(g10\), .* and 47 more have/) },
  ])
})

test('a gateway says goodbye when it shuts down, and when a reload takes it to another Redis or to none', async () => {
  const [, closed, moved, alone] = await Promise.all(Array.from({ length: 4 }, () => join('goodbye')))
  moved.state.link = await watchedLink('elsewhere')
  alone.state.link = undefined
  await Promise.all([closed.close(), moved.pass(1), alone.pass(1)])
  expect(await redis.call('ZCARD', 'goodbye:o2:{operator}:expiries')).toBe(1)
})

test.each(['losses', 'outages'])('an idle gateway is back one second after its link counts more %s', async (count) => {
  const [a, b] = await Promise.all([join(count), join(count)])
  b.state.load = { unloadedMs: new Map([['GET /search', 30]]) }
  await redis.call('FLUSHALL')
  b.link.stats[count]++
  await b.pass(1)
  expect([(await a.others()).length, (await a.api('endpoints')).body.msPerToken]).toEqual([1, 30])
})

test('an idle gateway joins the fleet of a new Redis after one second', async () => {
  const [link, a, b] = await Promise.all([watchedLink('new'), join('new'), join('old')])
  b.state.link = link
  await b.pass(1)
  expect(await a.others()).toHaveLength(1)
})

test('a write whose answer was lost is corrected, and meanwhile the gateway claims no view of the fleet', async () => {
  const [a, b] = await Promise.all([join('lost'), join('lost')])
  b.link.intercept = (script, send) =>
    script === 'operator-presence' ? send().then(() => Promise.reject(new Error('no reply'))) : undefined
  b.state.unreadyReason = 'draining'
  await b.pass(1)
  expect((await b.api('fleet')).body.scope).toBe('local')

  b.link.intercept = undefined
  b.state.unreadyReason = undefined
  await b.pass(1)
  expect([await a.others(), await b.others()]).toMatchObject([[{ ready: true }], [{ ready: true }]])
})

test('any number of dashboards share one read, which is renewed', async () => {
  const [a, b] = await Promise.all([join('watched'), join('watched')])
  a.link.calls.length = 0
  for (let viewer = 0; viewer < 10; viewer++) expect((await a.dashboard()).gateways).toHaveLength(2)
  expect(a.link.calls).toHaveLength(1)
  await b.close()
  await a.pass(1)
  expect((await a.dashboard()).gateways).toHaveLength(1)
})

test('the dashboard answers while Redis hangs', async () => {
  const a = await join('hung')
  const asked = new Promise((resolve) => {
    a.link.intercept = (script) => (script === 'operator-gateways' ? new Promise(() => resolve()) : undefined)
  })
  const answer = a.dashboard()
  await asked
  a.clock.advance(500)
  expect(await answer).toMatchObject({ scope: 'local', gateways: [{}] })
})

test("any gateway's dashboard leads with the worst in the fleet, and keeps what has ended", async () => {
  const [a, b, c] = await Promise.all([join('worst'), join('worst'), join('worst')])
  const { incidents } = a
  const idOf = async (gateway) => (await gateway.api('fleet')).body.gateways[0].id
  const fail = (gateway, count) => () => {
    for (let each = 0; each < count; each++) gateway.observer.ended(gateway.request('GET /'), 'timeout', 0, 1)
  }
  a.observer.reloaded(false)
  await Promise.all([a.pass(3), b.pass(3, fail(b, 5)), c.pass(2).then(() => c.pass(1, fail(c, 50)))])
  expect(await incidents()).toMatchObject([
    { kind: 'failing', requests: 50, sinceUnixMs: NOON + 1000, gateways: [await idOf(c), await idOf(b)] },
    { kind: 'reload-failed', gateways: [await idOf(a)] },
  ])
  await Promise.all([a, b, c].map((gateway) => gateway.pass(10, () => gateway.serve(10))))
  expect(await incidents()).toMatchObject([{ kind: 'reload-failed' }, { kind: 'failing', untilUnixMs: NOON + 8000 }])
})

test('gateways that eject different replicas each have an incident, and those that agree share one', async () => {
  const fleet = await Promise.all([join('ejected'), join('ejected'), join('ejected')])
  for (const [index, down] of ['http://a', 'http://b', 'http://b'].entries()) {
    fleet[index].state.shedding = { replicas: [replica(), replica({ url: down, state: 'ejected' })] }
    await fleet[index].pass(1)
  }
  expect((await fleet[0].incidents()).map(({ title, gateways }) => [title, gateways.length])).toEqual([
    ['Replica http://a of upstream default is down', 1],
    ['Replica http://b of upstream default is down', 2],
  ])
})

test('a gateway in every kind of trouble sends under 2 kB, and no more often while nothing changes', async () => {
  const names = Array.from({ length: 40 }, (_, index) => `u${index}`)
  const a = await join('small')
  a.usePolicy(`${POLICY}upstreams: { ${names.map((name) => `${name}: "http://${name}.invalid"`)} }`)
  a.state.shedding = { replicas: [replica({ state: 'ejected' })] }
  a.observer.reloaded(false)
  await a.pass(1)
  expect(a.link.calls.at(-1).args[2]).toContain('is down')
  expect(a.link.calls.at(-1).args[2].length).toBeLessThan(2000)
  a.link.calls.length = 0
  await a.pass(9)
  expect(a.link.calls).toHaveLength(0)
})
