import { expect, test } from 'vitest'
import { eventually, upstreamWith } from '../support/gateway-http.ts'
import { upstreamsFor } from './rig.ts'

/** Replicas that answer their checks with `statuses`, which a test may change. Status 0 never answers. */
async function checked(...statuses) {
  const services = await Promise.all(
    statuses.map((_, index) =>
      upstreamWith((_, outgoing) => statuses[index] && outgoing.writeHead(statuses[index]).end()),
    ),
  )
  const urls = services.map(({ url }) => url)
  const rig = upstreamsFor(`upstream: { url: [${urls}], healthCheck: "/healthz?deep=1", host: shop.example }`)
  let rounds = 0
  // A round is over when the gateway has closed the connection of each check.
  const ended = async () => {
    rounds++
    await eventually(() => services.every(({ seen }) => seen.length === rounds)).toBe(true)
    const closed = (each) => each.sockets.every(({ destroyed }) => destroyed)
    await eventually(() => services.every((each, index) => !statuses[index] || closed(each))).toBe(true)
    rig.clock.advance(1500)
    await eventually(() => services.every(closed)).toBe(true)
  }
  await ended()
  const round = () => {
    rig.clock.advance(500)
    return ended()
  }
  return { ...rig, statuses, services, urls, round, states: () => rig.replicas().map(({ state }) => state) }
}

test.each([503, 0])('a replica is ejected for its second %i in a row, and returns when it passes', async (fault) => {
  const { statuses, round, states, changes, urls, services } = await checked(200, 302)
  expect(services[0].seen[0]).toMatchObject({ url: '/healthz?deep=1', headers: { host: 'shop.example' } })
  statuses[0] = fault
  await round()
  expect(states()).toEqual(['healthy', 'healthy'])
  await round()
  statuses[0] = 200
  await round()
  expect(changes).toEqual([`${urls[0]} ejected: check-failed`, `${urls[0]} warming: check-cleared`])
})

test('a check that fails everywhere ejects nobody, and the log says so once', async () => {
  const { statuses, round, states, logs } = await checked(503, 200)
  expect(states()).toEqual(['ejected', 'healthy'])
  statuses[1] = 404
  for (let each = 0; each < 3; each++) await round()
  expect(states()).toEqual(['warming', 'healthy'])
  expect(logs).toMatchObject([{ upstream: 'default', path: '/healthz?deep=1', cause: 'status 503' }])
})

test('a reload that removes the check brings back what it ejected', async () => {
  const { load, states, urls } = await checked(503, 200)
  load(`upstream: [${urls}]`)
  expect(states()).toEqual(['warming', 'healthy'])
})
