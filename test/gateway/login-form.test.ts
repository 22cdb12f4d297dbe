import { readFileSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { askApi, TOKEN } from '../admin/rig.ts'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, send, upstreamWith } from '../support/gateway-http.ts'
import { startRedis } from '../support/redis.ts'

const EXAMPLE = readFileSync('config/examples/login.yaml', 'utf8').replace('Proxies: []', 'Proxies: [127.0.0.1]')

async function twoOnRedis(policy, env = {}) {
  const redis = await startRedis()
  onTestFinished(redis.stop)
  const shared = `${policy.replace(/^redis:.*/m, '')}\nredis: { url: "${redis.url}", timeout: 20s }`
  return [
    await gatewayWith(shared, { env: { ...env, SPILLWAY_ADMIN_TOKEN: TOKEN } }),
    await gatewayWith(shared, { env }),
  ]
}

test('the login example holds across two gateways on Redis', async () => {
  const site = await upstreamWith(async (incoming, outgoing) => {
    outgoing.writeHead((await text(incoming)).endsWith('=right') ? 302 : 200).end()
  })
  const gateways = await twoOnRedis(EXAMPLE, { UPSTREAM_URL: site.url })
  let sent = 0
  const login = async (address, username, password = 'wrong') => {
    const headers = { 'content-type': 'application/x-www-form-urlencoded', 'x-forwarded-for': address }
    const body = `${new URLSearchParams({ username, password })}`
    return send(gateways[sent++ % 2].url, '/login', { method: 'POST', headers, body })
  }
  const passed = async (count, guess) => {
    const seen = []
    for (let index = 0; index < count; index++) seen.push((await login(...guess(index))).status)
    return seen.filter((status) => status !== 429).length
  }

  expect(await passed(12, () => ['192.0.2.1', 'ann', 'right'])).toBe(12)
  expect(await passed(12, (i) => [`10.0.${i}.1`, i % 2 ? 'Zoë' : ' zoe'])).toBe(5)
  expect(await passed(22, (i) => [`203.0.113.${i}`, `user${i}`])).toBe(20)
  expect(Number((await login('203.0.113.99', 'ann', 'right')).headers['retry-after'])).toBeGreaterThan(3500)
  expect(await passed(22, (i) => [`198.51.100.${i}`, `staff${i}`])).toBe(22)

  for (const path of ['callers/203.0.113.0/24', 'limits/account?key=ZO%C3%8B'])
    await askApi(gateways[0].adminUrl, path, { method: 'DELETE' })
  await eventually(async () => (await login('203.0.113.99', 'zoe', 'right')).status).toBe(302)
})

test('a request that waits under concurrent starts when one ends on another gateway', async () => {
  const { url, held, holding } = await holdingUpstream()
  const [first, second] = await twoOnRedis(`upstream: ${url}\nlimits: { jobs: { concurrent: 1, maxDelay: 30s } }`)
  begin(first.url, '/hold').end()
  await holding(1)
  const waiting = send(second.url)
  await eventually(() => second.metric('spillway_quota_waiting')).toBe(1)
  held[0].end()
  expect((await waiting).status).toBe(200)
})
