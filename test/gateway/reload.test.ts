import { once } from 'node:events'
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { Agent } from 'node:http'
import { join } from 'node:path'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { expect, onTestFinished, test } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'
import { folderWith, gatewayAt, gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { startRedis } from '../support/redis.ts'

const limitedTo = (upstream, amount) => `upstream: ${upstream.url}\ntiers: { anonymous: { rate: ${amount}/month } }\n`
const reloads = (gateway) => gateway.logs.filter(({ message }) => message === 'policy reloaded').length
const allowance = async (url, options = {}) => {
  const { headers } = await send(url, '/', options)
  return [headers['x-ratelimit-limit'], headers['x-ratelimit-remaining']].map(Number)
}

test('both swaps of a ConfigMap symlink apply, and what was used stays used', async () => {
  const upstream = await upstreamWith()
  const folder = folderWith({})
  const publish = (amount) => {
    mkdirSync(join(folder, `..${amount}`))
    writeFileSync(join(folder, `..${amount}`, 'policy.yaml'), limitedTo(upstream, amount))
    symlinkSync(`..${amount}`, join(folder, '..next'))
    renameSync(join(folder, '..next'), join(folder, '..data'))
  }
  publish(100)
  symlinkSync('..data/policy.yaml', join(folder, 'policy.yaml'))
  const gateway = await gatewayAt(join(folder, 'policy.yaml'))
  expect(await allowance(gateway.url)).toEqual([100, 99])

  publish(10)
  await eventually(() => reloads(gateway)).toBe(1)
  expect(await allowance(gateway.url)).toEqual([10, 8])
  await statuses(gateway.url, '/')
  publish(5)
  await eventually(() => reloads(gateway)).toBe(2)
  expect(await allowance(gateway.url)).toEqual([5, 1])
})

test('a save in place, a bad save, a deleted file and its return are each noticed', async () => {
  const upstream = await upstreamWith()
  const gateway = await gatewayWith(limitedTo(upstream, 100))
  const failures = () => gateway.logs.filter(({ level }) => level === 'error')

  writeFileSync(gateway.policyPath, limitedTo(upstream, 200))
  await eventually(() => reloads(gateway)).toBe(1)
  writeFileSync(gateway.policyPath, `${limitedTo(upstream, 300)}limts: {}`)
  await eventually(failures).toMatchObject([{ errors: [expect.stringMatching(/policy\.yaml:3:1: .*limts/)] }])
  expect(await gateway.metric('spillway_policy_last_reload_successful')).toBe(0)
  rmSync(gateway.policyPath)
  await eventually(failures).toHaveLength(2)
  expect((await allowance(gateway.url))[0]).toBe(200)

  writeFileSync(gateway.policyPath, limitedTo(upstream, 400))
  await eventually(() => reloads(gateway)).toBe(2)
  expect((await allowance(gateway.url))[0]).toBe(400)
})

test('a key file is followed, even one that did not exist when the policy first named it', async () => {
  const upstream = await upstreamWith()
  const gateway = await gatewayWith(limitedTo(upstream, 10))
  const policy = `
upstream: ${upstream.url}
callers: [{ apiKey: { header: x-api-key, keys: keys.yaml } }]
tiers: { anonymous: { rate: 10/h }, paid: { rate: 500/h } }`
  const saveKey = (key) => writeFileSync(join(gateway.folder, 'keys.yaml'), `- { id: acme, tier: paid, key: ${key} }`)
  const limitOf = async (key) => (await allowance(gateway.url, { headers: { 'x-api-key': key } }))[0]

  expect(await gateway.replacePolicy(policy)).toBe(false)
  saveKey('first-key-0123456789')
  await eventually(() => limitOf('first-key-0123456789')).toBe(500)
  saveKey('second-key-0123456789')
  await eventually(() => limitOf('second-key-0123456789')).toBe(500)
  await eventually(() => limitOf('first-key-0123456789')).toBe(10)
})

test.each([
  ['the policy', 'policy.yaml', (path) => writeFileSync(path, 'tiers: [')],
  ['a deleted policy', 'policy.yaml', rmSync],
  ['another key file', 'other.yaml', (path) => writeFileSync(path, '')],
])('a fault in %s does not hold up a key file', async (_, name, spoil) => {
  const upstream = await upstreamWith()
  const policy = `
upstream: ${upstream.url}
callers: [{ apiKey: { name: other, keys: other.yaml } }, { apiKey: { keys: keys.yaml } }]
tiers: { anonymous: { rate: 10/h }, paid: { rate: 500/h }, banned: { rate: deny } }`
  const row = (key, tier) => `- { id: ${key}, tier: ${tier}, key: ${key} }\n`
  const gateway = await gatewayWith(policy, {
    files: { 'keys.yaml': row('a', 'paid'), 'other.yaml': row('b', 'paid') },
  })
  const withKey = (key) => ({ headers: { 'x-api-key': key } })

  spoil(join(gateway.folder, name))
  expect(await gateway.reload()).toBe(false)
  writeFileSync(join(gateway.folder, 'keys.yaml'), row('a', 'banned'))
  await eventually(() => statuses(gateway.url, ['/', withKey('a')])).toEqual([403])
  expect((await allowance(gateway.url, withKey('b')))[0]).toBe(500)
  expect(await gateway.metric('spillway_policy_last_reload_successful')).toBe(0)
})

test('reloads drop no request and no connection, on either side', async () => {
  const upstream = await holdingUpstream()
  const gateway = await gatewayWith(limitedTo(upstream, 1000))
  const agent = new Agent({ keepAlive: true })
  onTestFinished(() => agent.destroy())
  const slow = send(gateway.url, '/hold')
  await upstream.holding(1)
  for (let round = 0; round < 10; round++) {
    const call = begin(gateway.url, '/', { agent }).end()
    const [answer] = await Promise.all([call.answer(), gateway.replacePolicy(limitedTo(upstream, 1000 + round))])
    expect([answer.status, call.reusedSocket]).toEqual([200, round > 0])
  }
  upstream.held[0].end()
  expect((await slow).status).toBe(200)
  expect(upstream.sockets).toHaveLength(2)
})

test('a new upstream takes new calls, while the old one finishes its own and is then let go', async () => {
  const [old, next] = [await holdingUpstream(), await upstreamWith()]
  const gateway = await gatewayWith(`upstream: ${old.url}`)
  const slow = send(gateway.url, '/hold')
  await old.holding(1)
  await gateway.replacePolicy(`upstream: ${next.url}`)
  await send(gateway.url)
  expect(next.seen).toHaveLength(1)
  old.held[0].end('late')
  expect((await slow).text).toBe('late')
  await eventually(() => old.sockets[0].destroyed).toBe(true)
})

test('a changed `redis` applies', async () => {
  const [upstream, redis] = [await upstreamWith(), await startRedis()]
  onTestFinished(() => redis.stop())
  const shared = `${limitedTo(upstream, 100)}redis: { url: "${redis.url}", timeout: 20s }\nendpoints: [{ match: /free, cost: 0 }]`
  const [other, gateway] = [await gatewayWith(shared), await gatewayWith(limitedTo(upstream, 100))]
  await gateway.replacePolicy(shared)
  // Only a gateway with traffic shares a limit.
  const sharing = ({ url, metric }) => send(url, '/free').then(() => metric('spillway_sharing_gateways'))
  await eventually(() => Promise.all([other, gateway].map(sharing))).toEqual([2, 2])
  await statuses(other.url, '/', '/')
  expect(await allowance(gateway.url)).toEqual([100, 97])
  await gateway.replacePolicy(limitedTo(upstream, 100))
  expect(await allowance(gateway.url)).toEqual([100, 96])
})

test('readiness waits for a JWKS, whose callers are then known', async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const [upstream, issuer] = [await upstreamWith(), await holdingUpstream()]
  const asked = once(issuer.server, 'request')
  const gateway = await gatewayWith(`
upstream: ${upstream.url}
callers: [{ jwt: { jwks: "${issuer.url}/hold", issuer: me, audience: api, id: sub, tier: plan } }]
tiers: { anonymous: { rate: 10/h }, paid: { rate: 500/h } }`)
  expect((await send(gateway.adminUrl, '/readyz')).status).toBe(503)
  await asked
  issuer.held[0].end(JSON.stringify({ keys: [await exportJWK(publicKey)] }))
  await eventually(async () => (await send(gateway.adminUrl, '/readyz')).status).toBe(200)
  const claims = new SignJWT({ sub: 'acme', plan: 'paid', iss: 'me', aud: 'api' }).setExpirationTime('1h')
  const token = await claims.setProtectedHeader({ alg: 'ES256' }).sign(privateKey)
  expect(await allowance(gateway.url, { headers: { authorization: `Bearer ${token}` } })).toEqual([500, 499])
})

test('a reload whose JWKS gives no keys leaves the gateway ready, and applies by itself once they come', async () => {
  const keys = [await exportJWK((await generateKeyPair('ES256')).publicKey)]
  let issuerStatus = 404
  const issuer = await upstreamWith((_, outgoing) => outgoing.writeHead(issuerStatus).end(JSON.stringify({ keys })))
  const upstream = await upstreamWith()
  const gateway = await gatewayWith(limitedTo(upstream, 10))
  const callers = `callers: [{ jwt: { jwks: "${issuer.url}", issuer: me, audience: api, id: sub } }]`
  expect(await gateway.replacePolicy(limitedTo(upstream, 20) + callers)).toBe(false)
  expect(gateway.logs).toContainEqual(expect.objectContaining({ errors: [expect.stringContaining('JWKS')] }))
  expect((await send(gateway.adminUrl, '/readyz')).status).toBe(200)
  expect(await gateway.metric('spillway_policy_last_reload_successful')).toBe(0)
  expect((await allowance(gateway.url))[0]).toBe(10)

  issuerStatus = 200
  await eventually(() => gateway.metric('spillway_policy_last_reload_successful')).toBe(1)
  expect((await allowance(gateway.url))[0]).toBe(20)
})

test('turning TLS on is reported as needing a restart, and the rest applies', async () => {
  const upstream = await upstreamWith()
  const { cert, key } = makeCertificates()
  const gateway = await gatewayWith(limitedTo(upstream, 10), { files: { cert, key } })
  await gateway.replacePolicy(`${limitedTo(upstream, 20)}server: { tls: { cert: cert, key: key }, maxHeaderSize: 2KB }`)
  expect(gateway.logs).toContainEqual(expect.objectContaining({ level: 'warn', setting: 'server.tls' }))
  expect((await allowance(gateway.url))[0]).toBe(20)
  expect((await send(gateway.url, '/', { headers: { cookie: 'c'.repeat(3000) } })).status).toBe(431)
})

test('a gateway neither starts nor reloads without an upstream', async () => {
  await expect(gatewayWith('limits: { a: { rate: 1/s } }')).rejects.toThrow(/:1:1: upstream is missing/)
  const { replacePolicy } = await gatewayWith('upstream: http://127.0.0.1:1')
  expect(await replacePolicy('limits: { a: { rate: 1/s } }')).toBe(false)
})
