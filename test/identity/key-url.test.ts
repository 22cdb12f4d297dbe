import { writeFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
// Built, because a worker thread cannot load TypeScript.
import { PolicyReader } from '../../dist/app/policy-reader.js'
import { RemoteKeyList } from '../../src/app/keys/remote-key-list.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { folderWith, START, UPSTREAM } from '../policy/harness.ts'
import { gatewayWith, readMetric } from '../support/gateway.ts'
import { eventually, send, upstreamWith } from '../support/gateway-http.ts'
import { spawnCli } from '../support/gateway-process.ts'
import { fileWith, jsonLine, policyText } from '../tools/support.ts'

const csvOf = (count, tier = 'paid') =>
  `id,key,tier\n${Array.from({ length: count }, (_, index) => `c${index},k${index},${tier}\n`).join('')}`

/** A billing system whose `answer` is a text, or a function of the response. */
async function billingWith(answer) {
  const billing = { answer }
  const server = await upstreamWith((_, outgoing) =>
    typeof billing.answer === 'string' ? outgoing.end(billing.answer) : billing.answer(outgoing),
  )
  return Object.assign(billing, server, { url: `${server.url}/s3cret/keys?token=s3cret` })
}

async function following(billing) {
  const [clock, logs, sizes] = [new VirtualClock(START), [], []]
  const record = (fields, message) => logs.push({ ...fields, message })
  const origin = { kind: 'url', url: billing.url, headers: { authorization: 'Bearer s3cret' }, everyMs: 30_000 }
  const log = { info: record, warn: record, error: record }
  const remote = new RemoteKeyList(origin, { clock, log, onKeys: () => sizes.push(remote.list.keys.size) })
  onTestFinished(() => remote.close())
  await remote.fetching
  const after = (ms, answer = billing.answer) => {
    billing.answer = answer
    clock.advance(ms)
    return remote.fetching
  }
  return { remote, logs, sizes, after }
}

test('a list is fetched with its headers at each interval, and only a change is passed on', async () => {
  const billing = await billingWith(csvOf(2))
  const { sizes, after } = await following(billing)
  await after(29_999)
  expect(billing.seen).toMatchObject([
    { url: '/s3cret/keys?token=s3cret', headers: { authorization: 'Bearer s3cret' } },
  ])
  await after(1)
  await after(30_000, (outgoing) => outgoing.setHeader('etag', '"3"').end(csvOf(3)))
  await after(30_000, (outgoing) => outgoing.writeHead(304).end())
  expect([sizes, billing.seen.map(({ headers }) => headers['if-none-match'])]).toEqual([
    [2, 3],
    [undefined, undefined, undefined, '"3"'],
  ])
})

test('no failed, empty or cut answer replaces the list, and no secret reaches the log or another server', async () => {
  const [billing, elsewhere] = [await billingWith(csvOf(3)), await billingWith(csvOf(4))]
  const { sizes, logs, after } = await following(billing)
  const cut = (outgoing) => outgoing.write(csvOf(5), () => outgoing.destroy())
  for (const [answer, reason] of [
    [(outgoing) => outgoing.writeHead(500).end(csvOf(5)), /answered 500/],
    [(outgoing) => outgoing.writeHead(307, { location: elsewhere.url }).end(), /redirects are not followed/],
    ['', /empty/],
    ['[]', /lists no keys/],
    ['id,key\n', /no row follows/],
    ['[{"id":"a","key":"a"},', /invalid JSON/],
    ['<html>Sign in, s3cret</html>', /expected a list/],
    ['[{"id":"${PATH}","key":"a"}]', /PATH is not set/],
    [cut, /closed/],
  ]) {
    await after(30_000, answer)
    expect(logs.at(-1)).toMatchObject({
      reason: expect.stringMatching(reason),
      message: expect.stringMatching(/keeping/),
    })
  }
  await after(30_000, csvOf(6))
  expect([sizes, elsewhere.seen, logs.at(-1).message]).toEqual([[3, 6], [], 'fetched the key list again'])
  expect(JSON.stringify(logs)).not.toContain('s3cret')
})

test('a list that has shrunk counts only once the next answer has as many keys', async () => {
  const { remote, sizes, after } = await following(await billingWith(csvOf(9)))
  await after(30_000, csvOf(2))
  await after(2000, csvOf(5))
  await after(2000, csvOf(9))
  await after(30_000, csvOf(8))
  expect(sizes).not.toContain(8)
  expect(remote.isStale).toBe(true)
  await after(2000)
  expect(sizes.filter((size) => size !== 9)).toEqual([8])
})

test('a gateway is not ready before its list comes, and then follows it, even under a bad policy', async () => {
  const [billing, upstream] = [await billingWith((outgoing) => outgoing.writeHead(503).end()), await upstreamWith()]
  const policy = `upstream: ${upstream.url}
callers: [{ apiKey: { keys: { url: "${billing.url}", every: 1s } } }, { jwt: { secret: x } }]
tiers: { anonymous: { rate: 10/h }, free: { rate: 50/h }, paid: { rate: 500/h } }
overrides: { c1: { paid: { rate: 900/h } } }\n`
  const gateway = await gatewayWith(policy)
  const limitOf = async (key) =>
    (await send(gateway.url, '/', { headers: { 'x-api-key': key } })).headers['x-ratelimit-limit']
  expect((await send(gateway.adminUrl, '/readyz')).status).toBe(503)

  billing.answer = csvOf(2)
  await eventually(async () => (await send(gateway.adminUrl, '/readyz')).status).toBe(200)
  expect([await limitOf('k0'), await limitOf('k1')]).toEqual(['500', '900'])

  const stale = () => readMetric(gateway.adminUrl, 'spillway_key_list_stale')
  expect(await stale()).toBe(0)
  billing.answer = (outgoing) => outgoing.destroy()
  await eventually(stale).toBe(1)
  expect(await gateway.replacePolicy(policy.replace('500/h', '600/h'))).toBe(true)
  expect(await limitOf('k0')).toBe('600')

  expect(await gateway.replacePolicy('tiers: [')).toBe(false)
  billing.answer = csvOf(2, 'free')
  await eventually(() => limitOf('k0')).toBe('50')
  expect(await stale()).toBe(0)
  expect(JSON.stringify(gateway.logs)).not.toContain('s3cret')
})

test('a long file is parsed in another thread, and not again until its bytes change', async () => {
  const policy = `${UPSTREAM}callers: [{ apiKey: { keys: keys.csv } }]\ntiers: { anonymous: {}, paid: {} }\n`
  const at = folderWith({ 'p.yaml': policy, 'keys.csv': `${csvOf(2000)}bad,,\n` })
  const reader = new PolicyReader(at('p.yaml'), {}, { onKeyFile() {} })
  let threads = 0
  const count = () => threads++
  process.on('worker', count)
  onTestFinished(() => void process.off('worker', count))

  const first = await reader.read()
  reader.use(first)
  expect([first.policy.callers[0].keys.hasId('c1999'), first.policy.warnings[0].line]).toEqual([true, 2002])
  writeFileSync(at('p.yaml'), policy.replace('paid', 'gold'))
  expect((await reader.read()).policy.warnings.at(-1).message).toMatch(/unknown tier "paid"/)
  expect(threads).toBe(1)
  writeFileSync(at('keys.csv'), csvOf(2001))
  expect([(await reader.read()).policy.callers[0].keys.size, threads]).toEqual([2001, 2])
})

test('check and replay fetch a list only when told to, and explain when the request has a key', async () => {
  const billing = await billingWith(`${csvOf(2)}bad,,\n`)
  const policy = fileWith(
    policyText(`callers: [{ apiKey: { keys: "${billing.url}" } }]\ntiers: { anonymous: {}, paid: { rate: deny } }`),
  )
  const log = fileWith(jsonLine({ http_x_api_key: 'k1' }))
  const run = (...args) => spawnCli(args).finished

  expect((await run('replay', policy, log)).stdout).toContain('only with --fetch-keys')
  expect((await run('check', policy)).stdout).toContain('unknown without --fetch-keys')
  expect(billing.seen).toEqual([])
  expect((await run('replay', policy, log, '--fetch-keys')).stdout).toContain('apiKey:c1')
  expect((await run('explain', policy, 'GET', '/', '-H', 'x-api-key: k0')).stdout).toContain('apiKey:c0')
  const checked = await run('check', policy, '--fetch-keys')
  expect(checked).toMatchObject({ status: 0, stderr: expect.stringMatching(/:4:1: warning: expected one of key/) })
  expect(checked.stdout + checked.stderr).not.toContain('s3cret')
})
