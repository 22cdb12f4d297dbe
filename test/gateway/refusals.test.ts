import { Octokit } from '@octokit/core'
import { throttling } from '@octokit/plugin-throttling'
import fc from 'fast-check'
import OpenAI from 'openai'
import { parseList } from 'structured-headers'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { readUpstreamLimits } from '../../src/fastify/messages/upstream-limits.ts'
import { useBrowser } from '../admin/browser.ts'
import { gatewayWith } from '../support/gateway.ts'
import { eventually, holdingUpstream, send, upstreamWith } from '../support/gateway-http.ts'
import { startRedis } from '../support/redis.ts'

let redis
let fleets = 0
beforeAll(async () => {
  redis = await startRedis()
})
afterAll(() => redis.stop())

/** `waits` lists the seconds that the plugin was ready to wait. It then throws instead. */
function octokitAt(baseUrl) {
  const waits = []
  const note = (seconds) => void waits.push(seconds)
  const throttle = { onRateLimit: note, onSecondaryRateLimit: note }
  return { waits, request: new (Octokit.plugin(throttling))({ baseUrl, throttle }).request }
}

describe.each(['memory', 'redis'])('counting in %s', (store) => {
  async function limited(policy, headers = {}, status = 200) {
    const upstream = await upstreamWith((_, outgoing) => outgoing.writeHead(status, headers).end())
    const fleet = store === 'redis' ? `redis: { url: "${redis.url}", timeout: 20s, prefix: fleet${fleets++} }` : ''
    const gateway = await gatewayWith(`upstream: ${upstream.url}\n${fleet}\n${policy}`)
    await eventually(() => gateway.metric('spillway_redis_fallback')).toBe(0)
    return gateway
  }

  test('Octokit waits when a cost of 20 meets 13 left, and shows why', async () => {
    const { url } = await limited('limits: { search: { rate: 33/day, cost: 20 } }')
    const { request, waits } = octokitAt(url)
    await request('GET /a')
    const { message, response } = await request('GET /a').catch((error) => error)
    expect(message).toBe('The request is over quota (search).')
    expect(response.headers).toMatchObject({ 'x-ratelimit-remaining': '0', ratelimit: expect.stringContaining('r=13') })
    expect(waits[0]).toBeGreaterThan(18_000)
  })

  test("OpenAI's SDK shows a 429's and a 403's message, and does not sleep for a month first", async () => {
    const { url } = await limited('limits: { plan: { rate: 1/month }, files: { match: /files, rate: deny } }')
    const client = new OpenAI({ baseURL: url, apiKey: 'none' })
    await send(url)
    await expect(client.models.list()).rejects.toThrow('429 The request is over quota (plan).')
    await expect(client.files.list()).rejects.toThrow('403 This caller may not make this request.')
  })

  const HOURLY = 'limits: { a: { rate: 10/h } }'
  const trioOf = ({ headers }) => ['limit', 'remaining', 'reset'].map((name) => headers[`x-ratelimit-${name}`])

  test("the upstream's limits join ours, under names of their own", async () => {
    const theirs = { ratelimit: ['"db";r=0;t=50', '"a";r=7'], 'ratelimit-policy': '"db";q=5;w=60' }
    const answer = await send((await limited(HOURLY, theirs)).url)
    expect(answer.headers).toMatchObject({
      ratelimit: '"a";r=9;t=360, "db";r=0;t=50, "upstream:a";r=7',
      'ratelimit-policy': '"a";q=10;w=3600, "db";q=5;w=60',
    })
    expect(trioOf(answer).slice(0, 2)).toEqual(['5', '0'])
  })

  const trio = (left, reset) => ({ 'x-ratelimit-limit': 5, 'x-ratelimit-remaining': left, 'x-ratelimit-reset': reset })
  const LATER = 4_000_000_000
  test.each([
    ['a tighter trio', trio(2, LATER), 200, ['5', '2', `${LATER}`]],
    ['a reset in milliseconds', trio(2, LATER * 1000), 200, ['5', '2', `${LATER}`]],
    ['a reset as a date', trio(2, new Date(LATER * 1000).toISOString()), 200, ['5', '2', `${LATER}`]],
    ['only what remains', { 'x-ratelimit-remaining': 0 }, 200, [undefined, '0', undefined]],
    ['draft 6', { 'ratelimit-limit': 5, 'ratelimit-remaining': 1 }, 200, ['5', '1', undefined]],
    ['draft 7', { ratelimit: 'limit=5, remaining=1' }, 200, ['5', '1', undefined]],
    ['a bare 429', { 'retry-after': new Date(LATER * 1000).toUTCString() }, 429, [undefined, '0', `${LATER}`]],
    ['a looser trio', trio(99, LATER), 200, ['10', '9', expect.any(String)]],
    ['nonsense', { ...trio('few', 'soon'), ratelimit: '"open' }, 200, ['10', '9', expect.any(String)]],
  ])('the trio shows the tighter limit when the upstream sends %s', async (_, theirs, status, expected) => {
    const answer = await send((await limited(HOURLY, theirs, status)).url)
    expect(trioOf(answer)).toEqual(expected)
    expect(answer.headers.ratelimit).toBe('"a";r=9;t=360')
  })
})

test('a reset given as seconds to wait becomes a Unix time', () => {
  const before = Date.now() / 1000
  const { resetUnixSeconds } = readUpstreamLimits(200, { ratelimit: '"db";r=0;t=50' }, []).tightest
  expect(resetUnixSeconds).toBeGreaterThanOrEqual(before + 50)
  expect(resetUnixSeconds).toBeLessThanOrEqual(Date.now() / 1000 + 51)
})

test("no field of the upstream's can spoil our list", () => {
  const parts = [
    '"a"',
    'b',
    ';r=',
    ';t=',
    '1',
    '999999999999999',
    '.5',
    '-',
    ', ',
    '(',
    ')',
    '@1',
    '%"%ff"',
    '?1',
    ':YQ==:',
  ]
  const property = fc.property(fc.array(fc.constantFrom(...parts), { maxLength: 6 }), (chosen) => {
    const { states = '' } = readUpstreamLimits(200, { ratelimit: chosen.join('') }, []) ?? {}
    expect(parseList(`"ours";r=1${states}`)[0][0]).toBe('ours')
  })
  fc.assert(property, { seed: 1, numRuns: 3000 })
})

test('Octokit waits after a shed that the policy answers with 429', async () => {
  const upstream = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: { url: "${upstream.url}", maxStreams: 1 }\nshedding: { status: 429 }`)
  const headers = { accept: 'text/event-stream' }
  send(url, '/hold', { headers }).catch(() => {})
  await upstream.holding(1)
  const { request, waits } = octokitAt(url)
  await expect(request('GET /a', { headers })).rejects.toMatchObject({ status: 429 })
  expect(waits).toHaveLength(1)
})

describe('in a browser', () => {
  const open = useBrowser()

  test('a navigation gets a page, and a script on it gets JSON', async () => {
    const { url } = await gatewayWith(`upstream: ${(await upstreamWith()).url}\nlimits: { daily: { rate: 1/day } }`)
    await send(url)
    const { page, response, text } = await open(url)
    expect(response.status()).toBe(429)
    expect(await text('body')).toMatch(
      /^Too Many Requests\s+The request is over quota \(daily\).\s+Try again in 2\d hours.$/,
    )
    const problem = await page.evaluate(() => fetch('/', { headers: { accept: 'text/html' } }).then((r) => r.json()))
    expect(problem).toMatchObject({ status: 429, error: { message: problem.detail } })
  })

  test.each([
    ['is listed', (site) => `cors: { origins: ["${site}"] }`, ['8', 'kept']],
    ['is allowed by the upstream alone', () => '', ['8', 'kept']],
    ['is missing from the list', () => 'cors: { origins: [https://app.example] }', [null, 'kept']],
  ])('what a page reads of its allowance, after a real preflight, when its origin %s', async (_, cors, expected) => {
    const site = await upstreamWith()
    const allow = { 'access-control-allow-origin': site.url, 'access-control-allow-headers': 'x-app' }
    const api = await upstreamWith((_, outgoing) =>
      outgoing.writeHead(200, { ...allow, 'access-control-expose-headers': 'x-own', 'x-own': 'kept' }).end(),
    )
    const { url } = await gatewayWith(`upstream: ${api.url}\n${cors(site.url)}\nlimits: { a: { rate: 9/h } }`)
    const read = await (await open(site.url)).page.evaluate(async (target) => {
      const { headers } = await fetch(target, { headers: { 'x-app': '1' } })
      return [headers.get('x-ratelimit-remaining'), headers.get('x-own')]
    }, url)
    expect([read, api.seen.map(({ method }) => method)]).toEqual([expected, ['OPTIONS', 'GET']])
  })
})
