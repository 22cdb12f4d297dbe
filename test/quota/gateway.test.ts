import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { askApi, TOKEN } from '../admin/rig.ts'
import { folderWith, gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { spawnCli } from '../support/gateway-process.ts'
import { startRedis } from '../support/redis.ts'

const remaining = async ({ url }) => Number((await send(url)).headers['x-ratelimit-remaining'])
const times = (count, make) => Array.from({ length: count }, make)
const countOf = (answers, status) => answers.filter((answer) => answer.status === status).length

async function redisLine() {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  return { redis, line: `redis: { url: "${redis.url}", timeout: 20s }` }
}

test('`serve` keeps a monthly quota through a stop and a crash, in the state directory', async () => {
  const upstream = await upstreamWith()
  const policy = `upstream: ${upstream.url}\nserver: { drainDelay: 0s }\nlimits: { monthly: { rate: 10/month } }`
  const [policyPath, home] = [join(folderWith({ 'policy.yaml': policy }), 'policy.yaml'), folderWith({})]
  async function serve() {
    const cli = spawnCli(['serve', policyPath, '--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0'], {
      XDG_STATE_HOME: home,
    })
    const listening = () => cli.logs().find(({ msg }) => msg === 'listening')
    await eventually(listening).toBeDefined()
    return { ...cli, url: listening().url }
  }
  const first = await serve()
  expect(await remaining(first)).toBe(9)
  first.child.kill('SIGTERM')
  expect(await first.exited).toBe(0)
  const files = readdirSync(join(home, 'spillway'))
  expect(files).toHaveLength(1)
  const saved = () => readFileSync(join(home, 'spillway', files[0]), 'utf8')
  const before = saved()

  const second = await serve()
  expect(await remaining(second)).toBe(8)
  await eventually(saved).not.toBe(before)
  second.child.kill('SIGKILL')
  await second.exited
  const third = await serve()
  expect(await remaining(third)).toBe(7)
  expect(third.logs().filter(({ level }) => level !== 'info')).toEqual([])
})

test('a state file is opened only for long quotas without Redis, and a reload moves it', async () => {
  const [upstream, folder, { line }] = [await upstreamWith(), folderWith({}), await redisLine()]
  const policy = (rate, more = '') => `upstream: ${upstream.url}\nlimits: { a: { rate: ${rate} } }\n${more}`
  const options = { stateDirectory: () => folder }
  await gatewayWith(policy('10/month', line), options)
  const gateway = await gatewayWith(policy('10/min'), options)
  expect(readdirSync(folder)).toEqual([])
  await gateway.replacePolicy(policy('10/month'))
  expect(await remaining(gateway)).toBe(9)
  await gateway.replacePolicy(policy('10/month', 'stateFile: moved.state'))
  expect(readdirSync(folder)).toHaveLength(1)
  await gateway.close(AbortSignal.abort())
  expect(await remaining(await gatewayWith(policy('10/month', `stateFile: ${gateway.folder}/moved.state`)))).toBe(8)
})

test('a reload while Redis is frozen refills nothing, and what it grants is charged once', async () => {
  const [upstream, { redis }] = [await upstreamWith(), await redisLine()]
  const policy = (timeout) =>
    `upstream: ${upstream.url}\nredis: { url: "${redis.url}", timeout: ${timeout} }\nlimits: { a: { rate: 100/month } }`
  const gateway = await gatewayWith(policy('300ms'))
  await eventually(() => gateway.metric('spillway_redis_fallback')).toBe(0)
  await statuses(gateway.url, ...times(5, () => '/'))
  redis.freeze()
  await gateway.replacePolicy(policy('400ms'))
  expect(await remaining(gateway)).toBe(94)
  redis.thaw()
  const other = await gatewayWith(policy('20s'), { env: { SPILLWAY_ADMIN_TOKEN: TOKEN } })
  await eventually(async () => (await askApi(other.adminUrl, 'callers/127.0.0.1')).body.balances).toMatchObject([
    { remaining: 94 },
  ])
})

test('balances move with a gateway into Redis, and come back when Redis restarts empty', async () => {
  const [upstream, { redis, line }] = [await upstreamWith(), await redisLine()]
  const policy = `upstream: ${upstream.url}\nlimits: { a: { rate: 3/month } }\n`
  const gateway = await gatewayWith(policy)
  await statuses(gateway.url, '/', '/', '/')
  const counters = () => redis.call('KEYS', 'spillway:q1:{[0-9a-f]*')
  await gateway.replacePolicy(policy + line)
  await eventually(counters).toHaveLength(1)
  await eventually(() => redis.call('EXISTS', 'spillway:q1:{witness}')).toBe(1)
  await redis.crash()
  await redis.restart()
  await eventually(counters).toHaveLength(1)
  expect(await statuses((await gatewayWith(policy + line)).url, '/')).toEqual([429])
})

describe.each(['memory', 'redis'])('a limit on failures in %s', (where) => {
  async function fleet(upstream, more = '') {
    const line = where === 'redis' ? (await redisLine()).line : ''
    const policy = `upstream: ${upstream.url}\n${line}\nlimits: { login: { rate: 5/h, count: [401], sync: 100ms${more} } }`
    const gateways = await Promise.all(times(line ? 2 : 1, () => gatewayWith(policy)))
    for (const { metric } of gateways) await eventually(() => metric('spillway_redis_fallback')).toBe(0)
    return (index) => gateways[index % gateways.length].url
  }

  test('passes ten overlapping successes, and five of fifty overlapping failures', async () => {
    const upstream = await upstreamWith((incoming, outgoing) => {
      setTimeout(() => outgoing.writeHead(incoming.url === '/good' ? 200 : 401).end(), 50)
    })
    const urlOf = await fleet(upstream)
    expect(countOf(await Promise.all(times(10, (_, index) => send(urlOf(index), '/good'))), 200)).toBe(10)
    const bad = await Promise.all(times(50, (_, index) => send(urlOf(index), '/bad')))
    expect([countOf(bad, 401), countOf(bad, 429), upstream.seen.length]).toEqual([5, 45, 15])
    for (const { status, headers } of bad)
      if (status === 429) expect(Number(headers['retry-after'])).toBeGreaterThan(600)
  })

  test('with a ban, refuses good calls too on every gateway, and says for how long', async () => {
    const upstream = await upstreamWith((incoming, outgoing) =>
      outgoing.writeHead(incoming.url === '/good' ? 200 : 401).end(),
    )
    const urlOf = await fleet(upstream, ', ban: 1day')
    expect(await statuses(urlOf(0), ...times(6, () => '/bad'))).toEqual([401, 401, 401, 401, 401, 429])
    const { status, headers } = await send(urlOf(1), '/good')
    expect([status, Math.round(Number(headers['retry-after']) / 600)]).toEqual([429, 144])
  })

  test("waits for another gateway's answers, and not for the end of their streams", async () => {
    const upstream = await holdingUpstream()
    const urlOf = await fleet(upstream)
    times(5, () => begin(urlOf(0), '/hold').end())
    await upstream.holding(5)
    const sixth = send(urlOf(1))
    await send(urlOf(1), '*', { method: 'OPTIONS' })
    upstream.held[0].writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n')
    expect((await sixth).status).toBe(200)
  })
})
