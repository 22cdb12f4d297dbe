import { expect, onTestFinished, test } from 'vitest'
import { startShop } from '../../src/cli/demo/shop.ts'
import { gatewayWith } from '../support/gateway.ts'
import { startRedis } from '../support/redis.ts'
import { askApi, scrape, TOKEN } from './rig.ts'

const KEY = 'acme-secret-key-0123456789'
const env = { SPILLWAY_ADMIN_TOKEN: TOKEN }
const soon = (read) => expect.poll(read, { timeout: 30_000 })

async function policyWith(more = '') {
  const shop = await startShop({ workers: 100, serviceMs: 1 })
  onTestFinished(() => shop.close())
  return `
upstream: ${shop.url}
trustedProxies: [127.0.0.1]
callers:
  - apiKey: { keys: [{ id: acme, tier: free, key: ${KEY} }] }
tiers:
  anonymous: { rate: 1/day }
  free: { rate: 3/day }
${more}`
}

async function call({ url }, path, headers = { 'x-api-key': KEY }) {
  const response = await fetch(url + path, { headers })
  await response.arrayBuffer()
  return response.status
}

test('1,000 distinct paths and keys add no series, and no secret reaches the log', async () => {
  const gateway = await gatewayWith(await policyWith(), { env })
  // A slow machine can change a bottleneck's state, and that counter's series appear with their first change.
  const series = async () =>
    [...(await scrape(gateway.adminUrl)).keys()].filter((name) => !name.startsWith('spillway_shedding_changes_total'))
  const before = await series()
  const client = async (first) => {
    for (let each = first; each < first + 100; each++) {
      const headers = { 'x-api-key': `secret-${each}`, 'x-forwarded-for': `2001:db8:${each >> 1}::1` }
      await call(gateway, `/secret-${each}?token=secret`, headers)
    }
  }
  await Promise.all(Array.from({ length: 10 }, (_, index) => client(100 * index)))
  await soon(() => gateway.metric('spillway_requests_total')).toBe(1000)
  expect(await series()).toEqual(before)
  expect(gateway.logs).toContainEqual(expect.objectContaining({ message: 'request refused', limits: ['anonymous'] }))
  expect(JSON.stringify(gateway.logs)).not.toContain('secret')
})

test('a caller refused at one gateway is seen and reset at another, until Redis goes', async () => {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const policy = await policyWith(`redis: { url: "${redis.url}", timeout: 10s }`)
  const [a, b] = [await gatewayWith(policy, { env }), await gatewayWith(policy, { env })]
  await soon(async () => (await askApi(b.adminUrl, 'fleet')).body.gateways).toHaveLength(2)
  for (const status of [200, 200, 200, 429, 429]) expect(await call(a, '/')).toBe(status)

  const report = async (gateway) => (await askApi(gateway.adminUrl, 'callers/acme')).body
  await soon(() => report(b)).toMatchObject({
    scope: 'fleet',
    balances: [{ limit: 'free', remaining: 0, capacity: 3 }],
    refusals: [{ reason: 'quota', limits: ['free'], count: 2 }],
  })
  const reset = () => askApi(b.adminUrl, 'callers/acme', { method: 'DELETE' })
  expect((await reset()).body).toEqual({ scope: 'fleet', caller: 'apiKey:acme', sharedLimits: [] })
  await soon(() => call(a, '/')).toBe(200)

  await redis.crash()
  await soon(() => report(a)).toMatchObject({ scope: 'local', balances: null, refusals: [{ reason: 'quota' }] })
  expect((await reset()).status).toBe(503)
})

test('a report and a reset both name a limit that refused on a counter that callers share', async () => {
  const limits = 'limits: { vendor: { per: all, rate: 1/day }, login: { per: ip, rate: 1/day }, own: { rate: 1/day } }'
  const gateway = await gatewayWith(await policyWith(limits), { env })
  expect([await call(gateway, '/'), await call(gateway, '/'), await call(gateway, '/', {})]).toEqual([200, 429, 429])
  const named = async (caller, method) =>
    (await askApi(gateway.adminUrl, `callers/${caller}`, { method })).body.sharedLimits.map(({ limit }) => limit)
  for (const method of ['GET', 'DELETE']) {
    expect(await named('acme', method)).toEqual(['vendor', 'login'])
    expect(await named('127.0.0.1', method)).toEqual(['vendor'])
  }
})
