import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, pour, rawClient, send } from '../support/gateway-http.ts'
import { startRedis } from '../support/redis.ts'

async function withServer(settings, policy = '') {
  const upstream = await holdingUpstream()
  return { ...upstream, ...(await gatewayWith(`upstream: ${upstream.url}\nserver: { ${settings} }\n${policy}`)) }
}

test('during drainDelay readiness fails, and requests are served on connections that then close', async () => {
  const { url, adminUrl, close } = await withServer('drainDelay: 50s')
  const hurry = new AbortController()
  const closed = close(hurry.signal)
  expect((await send(adminUrl, '/readyz')).status).toBe(503)
  expect(await send(url)).toMatchObject({ status: 200, headers: { connection: 'close' } })
  hurry.abort()
  await closed
})

test('a download that its client is slow to read, and an event stream, both run to their end', async () => {
  const { url, held, holding, close } = await withServer('drainTimeout: 10min')
  const [download, events] = [begin(url, '/hold/file').end(), begin(url, '/hold/events').end()]
  await holding(2)
  const [file, feed] = ['/hold/file', '/hold/events'].map((path) => held.find(({ req }) => req.url === path))
  const poured = pour(file)
  feed.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
  const idle = await rawClient(url)
  await Promise.all([download.response, events.response, send(url)])

  const closed = close()
  await idle.ended
  file.removeAllListeners('drain').end()
  feed.end('data: last\n\n')
  expect((await download.answer()).body.length).toBe(poured.bytes)
  expect((await events.answer()).text).toBe('data: last\n\n')
  await closed
})

test('at drainTimeout what is left is cut off, and its leases go back to the fleet', async () => {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const policy = `redis: { url: "${redis.url}", timeout: 20s }\nlimits: { open: { concurrent: 1 } }`
  const [leaving, staying] = [await withServer('drainTimeout: 200ms', policy), await withServer('', policy)]
  for (const each of [leaving, staying]) await eventually(() => each.metric('spillway_redis_fallback')).toBe(0)
  const stuck = send(leaving.url, '/hold').catch((error) => error.code)
  await leaving.holding(1)
  expect((await send(staying.url)).status).toBe(429)

  await Promise.all([leaving.close(), once(leaving.held[0], 'close')])
  expect(await stuck).toBe('ECONNRESET')
  expect(leaving.logs).toContainEqual(expect.objectContaining({ level: 'warn', requests: 1 }))
  expect((await send(staying.url)).status).toBe(200)
})
