import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { REASONS } from '../../src/shedding/status.ts'
import {
  bottleneck,
  bottleneckEvent,
  OTHER_REASON,
  POLICY,
  REASON,
  replica,
  replicaEvent,
  route,
  shed,
  startAdmin,
  TOKEN,
} from './rig.ts'

function spillway(adminUrl, args, token = TOKEN) {
  const env = { ...process.env, SPILLWAY_ADMIN_TOKEN: token }
  return new Promise((resolve) => {
    execFile(process.execPath, ['dist/cli.js', ...args, '--admin', adminUrl], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    )
  })
}

test('an operator sees why a caller was refused, and resets it', async () => {
  const { url, refuse, state, request } = await startAdmin()
  state.quotas.charge(request('GET /search', 'ann').charges)
  refuse('ann', 3)
  refuse('ann', 1, shed())

  const { stdout } = await spillway(new URL(url).host, ['caller', 'ann'])
  expect(stdout).toMatch(/^user:ann \(tier free\)$/m)
  expect(stdout).toMatch(/^free +80 +100 +12 min/m)
  expect(stdout).toMatch(/^12:00:00Z +3 +over quota: free +GET \/search +interactive +7 +id-2$/m)
  expect(stdout).toMatch(/ 1 +shed: upstream full /)
  expect(stdout).toContain('this gateway only')

  expect((await spillway(`${url}/`, ['reset', 'ann'])).stdout).toContain('Refilled the balances of user:ann.')
  expect(await state.quotas.inspect('user:ann')).toEqual([])
})

test('an operator sees a ban, and lifts one from a key that is no caller', async () => {
  const limits =
    '  login: { rate: 1/min, cost: 1, ban: 1h }\n  account: { per: query.user, rate: 1/min, cost: 1, ban: 1h }'
  const { url, state, request } = await startAdmin({ policy: POLICY + limits })
  for (let tries = 0; tries < 2; tries++) state.quotas.charge(request('GET /?user=zoe', 'ann').charges)
  const [caller, reset] = await Promise.all([
    spillway(url, ['caller', 'ann']),
    spillway(url, ['reset', '--limit', 'account', 'zoe']),
  ])
  expect(caller.stdout).toContain('Banned by login for 60 min more.')
  expect(reset.stdout).toContain("Lifted that key's ban in account")
})

test('costs and fleet print their tables', async () => {
  const { url, state } = await startAdmin()
  state.load = { unloadedMs: new Map(Object.entries({ 'POST /checkout': 8, 'GET /search': 99 })) }
  expect((await spillway(url, ['costs'])).stdout).toMatch(/^GET \/search +interactive +99 +20 +12$/m)
  expect((await spillway(url, ['fleet'])).stdout).toMatch(new RegExp(`yes +${state.policy.digest} +ok`))
})

test("a caller's control characters cannot drive the terminal, and --json keeps them exact", async () => {
  const { url, observer, request } = await startAdmin()
  const id = 'user:\u001b[2J\u009b1m\r\n\u202eé'
  const classified = request('GET /', 'ann')
  observer.refused({ ...classified, caller: { ...classified.caller, id } }, shed(), '\u0007')

  const [list, one, json] = await Promise.all(
    [['refused'], ['caller', id], ['refused', '--json']].map((args) => spillway(url, args)),
  )
  for (const { stdout } of [list, one]) expect(stdout).toContain('user:\\u001b[2J\\u009b1m\\u000d\\u000a\\u202eé')
  for (const { stdout } of [list, one, json]) expect(stdout).toMatch(/^[\n -~é]+$/)
  expect(JSON.parse(json.stdout).callers[0].caller).toBe(id)
})

test('shedding shows each bottleneck with its busiest routes, each replica, and why they changed', async () => {
  const { url, state, clock } = await startAdmin({ link: { available: true, stats: {}, run: async () => [] } })
  const routes = Array.from({ length: 8 }, (_, index) => route({ route: `GET /r${index}`, inFlight: 8 - index }))
  state.shedding = {
    bottlenecks: [
      bottleneck({ state: 'limited', limit: 24.04, inFlight: 36, queued: 3, shedding: ['background', 'bulk'], routes }),
      bottleneck({ id: 2, routes: [route({ unloadedMs: undefined })] }),
      bottleneck({ id: 3, limit: Infinity }),
    ],
    replicas: [replica(), replica({ url: 'http://b.invalid', state: 'ejected', slowness: 9.26 })],
    events: [
      replicaEvent({ reason: OTHER_REASON }),
      ...Array.from({ length: 20 }, (_, limit) => bottleneckEvent({ limit })),
    ],
  }
  clock.advance(30_000)

  const { stdout } = await spillway(url, ['shedding'])
  const lines = stdout.split('\n').map((line) => line.trim().replace(/ {2,}/g, ' | '))
  expect(lines.filter(Boolean)).toEqual([
    'Upstream default',
    'Bottleneck 1: limited, limit 24. 36 in flight, 3 queued. Shedding background, bulk.',
    'ROUTE | CLASS | UNLOADED MS | IN FLIGHT',
    ...[0, 1, 2, 3, 4].map((index) => `GET /r${index} | interactive | 20 | ${8 - index}`),
    'and 3 more, which --json lists',
    'Bottleneck 2: open, may grow to 8. 0 in flight, 0 queued. Shedding nothing.',
    'ROUTE | CLASS | UNLOADED MS | IN FLIGHT',
    'GET /users/* | interactive | - | 0',
    'Bottleneck 3: open, no learned limit. 0 in flight, 0 queued. Shedding nothing.',
    'This gateway has seen none of its routes.',
    'REPLICA | STATE | IN FLIGHT | SLOWNESS',
    'http://a.invalid | healthy | 0 | 1',
    'http://b.invalid | ejected | 0 | 9.3',
    'CHANGED | AGO | WHAT | BECAME | WHY',
    ...[19, 18, 17, 16, 15].map(
      (limit) => `12:00:00Z | 30 s | bottleneck 1 | limited, limit ${limit} | ${REASONS[REASON]}`,
    ),
    `12:00:00Z | 30 s | http://b.invalid | ejected | ${REASONS[OTHER_REASON]}`,
    expect.stringMatching(/^Limits and bottleneck states are the fleet's\. Counts, routes and replicas are those of /),
  ])
})

test('a route cannot drive the terminal or stretch the table, and --json keeps it exact', async () => {
  const { url, state } = await startAdmin()
  const texts = ['GET /\u001b[2J\u009b1m\r\n\u202e', `GET /${'x'.repeat(5000)}`]
  state.shedding = { bottlenecks: [bottleneck({ routes: texts.map((text) => route({ route: text })) })] }

  const [text, json] = await Promise.all([spillway(url, ['shedding']), spillway(url, ['shedding', '--json'])])
  expect(text.stdout).toContain('GET /\\u001b[2J\\u009b1m\\u000d\\u000a\\u202e ')
  expect(text.stdout).not.toMatch(/.{120}/)
  expect(text.stdout).not.toContain("the fleet's")
  for (const { stdout } of [text, json]) expect(stdout).toMatch(/^[\n -~…]+$/)
  expect(JSON.parse(json.stdout).upstreams[0].bottlenecks[0].routes.map((each) => each.route)).toEqual(texts)
})

test('each mistake gets a message that names it', async () => {
  const [on, off] = await Promise.all([startAdmin(), startAdmin({ token: undefined })])
  const other = createServer((request, response) =>
    request.url.endsWith('fleet') ? response.end('hello') : response.destroy(),
  ).listen(0, '127.0.0.1')
  onTestFinished(() => other.close())
  await once(other, 'listening')
  const otherUrl = `http://127.0.0.1:${other.address().port}`

  const cases = [
    [spillway(on.url, ['fleet'], ''), 1, 'Set SPILLWAY_ADMIN_TOKEN'],
    [spillway(on.url, ['fleet'], 'wrong'), 1, "is not the gateway's SPILLWAY_ADMIN_TOKEN"],
    [spillway(off.url, ['fleet']), 1, 'The operator API is off'],
    [spillway(otherUrl, ['fleet']), 1, 'is not a Spillway admin port'],
    [spillway(otherUrl, ['costs']), 1, `No answer from ${otherUrl}`],
    [spillway(on.url, ['refused', '--top', '0']), 2, 'from 1 to 100'],
  ]
  for (const [run, code, message] of cases) {
    expect(await run).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) })
  }
})
