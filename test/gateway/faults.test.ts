import { Agent } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { answerOk, begin, eventually, statuses, upstreamWith } from '../support/gateway-http.ts'
import { seededRandom } from '../support/random.ts'

/** Makes one field of the policy throw for as long as `bug.on` is set. */
function plant(bug, object, field) {
  const value = object[field]
  Object.defineProperty(object, field, {
    get() {
      if (bug.on) throw new Error('planted')
      return value
    },
  })
}

test.each([
  ['classifying', (policy) => [policy, 'trustedProxies']],
  ['preparing the call', (policy) => [policy.defaultUpstream, 'timeoutMs']],
  ['inside the proxy', (policy) => [policy.defaultUpstream, 'host']],
  ['settling', (policy) => [[...policy.limits.at(-1).terms.values()][0].rule.settlement, 'counts']],
])('a bug while %s costs one request a 500, and leaks nothing', async (_, place) => {
  const upstream = await upstreamWith()
  const bug = { on: false }
  const adaptPolicy = (policy) => {
    // Shedding reads its upstreams on a timer, outside any request, so it gets a copy with no bug.
    policy.upstreams.set('default', { ...policy.defaultUpstream })
    plant(bug, ...place(policy))
    return policy
  }
  const limits = 'limits: { a: { rate: 100/h, concurrent: 1, count: 2xx } }'
  const { url, logs, metric } = await gatewayWith(`upstream: ${upstream.url}\n${limits}`, { adaptPolicy })
  bug.on = true
  expect(await statuses(url, '/', ['/', { method: 'POST', body: 'b' }])).toEqual([500, 500])
  bug.on = false
  expect(await statuses(url, '/')).toEqual([200])
  expect(await metric('spillway_in_flight')).toBe(0)
  expect(logs.filter(({ err }) => err?.message === 'planted')).toHaveLength(2)
})

test('a bug on hearing a status, and again on the way out, ends the request and leaks nothing', async () => {
  const upstream = await upstreamWith()
  const bug = { on: false }
  const adaptPolicy = (policy) => {
    plant(bug, [...policy.limits[0].terms.values()][0].rule.settlement, 'counts')
    return policy
  }
  const limits = 'limits: { a: { rate: 100/h, concurrent: 1, count: [401] } }'
  const { url } = await gatewayWith(`upstream: ${upstream.url}\n${limits}`, { adaptPolicy })
  bug.on = true
  await expect(statuses(url, '/')).rejects.toThrow()
  bug.on = false
  expect(await statuses(url, '/')).toEqual([200])
})

test('after a storm of aborts and upstream faults at every stage, nothing is held and no answer was wrong', async () => {
  const random = seededRandom(3)
  const pick = (...choices) => choices[Math.floor(random() * choices.length)]
  const soon = (run) => setTimeout(run, random() * 15)
  const LARGE = Buffer.alloc(300_000)
  const behaviours = {
    ok: answerOk,
    echo: (incoming, outgoing) => incoming.pipe(outgoing),
    early: (_, outgoing) => outgoing.end(LARGE),
    dies: ({ socket }) => soon(() => socket.destroy()),
    breaks: ({ socket }, outgoing) => outgoing.write(LARGE, () => soon(() => socket.resetAndDestroy())),
    events: (_, outgoing) => {
      outgoing.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: {"used":1}\n\n')
      soon(() => outgoing.end())
    },
  }
  const upstream = await upstreamWith((incoming, outgoing) =>
    behaviours[incoming.url.split('/')[2]](incoming, outgoing),
  )
  const { url, logs, metric } = await gatewayWith(
    `
upstream: { url: "${upstream.url}", concurrency: 6, maxStreams: 6 }
endpoints: [{ match: /held/**, holdSlot: true }]
limits: { open: { concurrent: 1000 }, used: { rate: 1000000/s, cost: { reserve: 1, actual: body.used } } }`,
  )
  const agent = new Agent({ keepAlive: true })
  onTestFinished(() => agent.destroy())

  const seen = new Set()
  async function client() {
    for (let count = 0; count < 30; count++) {
      const [behaviour, body] = [pick(...Object.keys(behaviours)), pick(Buffer.alloc(0), Buffer.alloc(9), LARGE)]
      const headers = pick({}, { 'transfer-encoding': 'chunked' }, { connection: 'upgrade', upgrade: 'websocket' })
      const method = body.length > 0 || headers['transfer-encoding'] ? 'POST' : 'GET'
      const call = begin(url, `/${pick('held', 'plain')}/${behaviour}`, { method, headers, agent }).end(body)
      if (random() < 0.3) soon(() => call.destroy())
      const answer = await call.answer().catch(() => undefined)
      seen.add(answer?.status)
      if (answer?.status !== 200) continue
      expect(answer.body.length).toBe({ ok: 2, echo: body.length, early: LARGE.length, events: 18 }[behaviour])
    }
  }
  await Promise.all(Array.from({ length: 12 }, client))

  expect([...seen].filter((status) => status !== 503).sort()).toEqual([200, 502, undefined])
  for (const gauge of ['in_flight', 'queued', 'streams']) await eventually(() => metric(`spillway_${gauge}`)).toBe(0)
  await eventually(async () => (await begin(url, '/plain/ok').end().answer()).headers.ratelimit).toContain(
    '"open";r=999',
  )
  expect(logs.filter(({ level }) => level === 'error')).toEqual([])
})
