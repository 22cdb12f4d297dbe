import { exec, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { simulate } from '../../loadtest/simulator/simulate.ts'
import { SEARCH_FLOOD_RPS, SERVICE_MS, WORKERS } from '../../src/cli/demo/demo.ts'
import { CALM_START, MIX, USUAL_SEARCH_RPS } from '../../src/cli/demo/load-generator.ts'
import { SEARCH_WORKERS } from '../../src/cli/demo/shop.ts'
import { Classifier } from '../../src/engine/classify/classify.ts'
import { loadPolicy } from '../../src/policy/load.ts'
import { PRIORITIES } from '../../src/policy/priority.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { soon, useBrowser } from '../admin/browser.ts'
import { readMetric } from '../support/gateway.ts'

const open = useBrowser()

async function startDemo(env = {}) {
  const args = ['dist/cli.js', 'demo', '--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0']
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'inherit'] })
  onTestFinished(() => child.kill('SIGKILL'))
  let output = ''
  child.stdout.on('data', (text) => {
    output += text
  })
  await soon(() => output).toContain('Ctrl-C')
  const [link, adminUrl, token] = /(http:\S+)\/#token=(\w+)/.exec(output)
  return {
    child,
    link,
    adminUrl,
    token,
    output,
    requests: (labels) => readMetric(adminUrl, 'spillway_requests_total', labels),
    settings: async () => (await (await fetch(`${adminUrl}/dashboard/state`)).json()).demo.settings,
  }
}

async function listen(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return server
}

test('the printed curl lines work, whatever the environment names, and the demo stops cleanly', async () => {
  let connections = 0
  const elsewhere = (await listen()).on('connection', () => connections++)
  const address = `127.0.0.1:${elsewhere.address().port}`
  const demo = await startDemo({
    REDIS_URL: `redis://${address}`,
    UPSTREAM_URL: `http://${address}`,
    FREE_API_KEY: 'another-key-altogether',
    SPILLWAY_ADMIN_TOKEN: 'never-printed',
  })
  expect(demo.output).not.toContain('never-printed')
  expect(await demo.requests()).toBe(0)

  const answers = []
  for (const line of demo.output.match(/(?<=^ {2})curl .*/gm)) answers.push((await promisify(exec)(line)).stdout)
  const [home, checkout, searches, why] = answers
  expect(home).toMatch(/^HTTP\/1.1 200.*ratelimit: "anonymous".*"served":"GET \/"/is)
  expect(checkout).toMatch(/^HTTP\/1.1 200.*"priority":"critical"/s)
  expect(searches).toMatch(/sample shop.*"status":429/s)
  expect(JSON.parse(why).refusals).toMatchObject([{ reason: 'quota', limits: ['free'], endpoint: 'GET /search' }])
  expect(connections).toBe(0)

  demo.child.kill('SIGINT')
  expect(await once(demo.child, 'exit')).toEqual([0, null])
})

// Whether real time brings an overload depends on the machine, so this waits only for counts of requests.
test('from the printed link, the controls send load in every class, and it spends no quota', async () => {
  const demo = await startDemo()
  const { page, errors } = await open(demo.link)
  await page.locator('#workers').fill('2')
  await page.getByRole('button', { name: '200%' }).click()
  await soon(demo.settings).toMatchObject({ loadRps: 80, workers: 2 })
  // An anonymous caller's quota holds two reports, and a free one's twelve.
  await soon(() => demo.requests({ priority: 'bulk' })).toBeGreaterThan(20)
  for (const priority of PRIORITIES) await soon(() => demo.requests({ priority })).toBeGreaterThan(0)

  await page.getByRole('button', { name: 'Off' }).click()
  await soon(demo.settings).toMatchObject({ loadRps: 0, workers: 2 })
  expect(await demo.requests({ outcome: 'over_quota' })).toBe(0)
  expect(errors).toEqual([])
})

const classifier = new Classifier(loadPolicy('config/policy.yaml', {}), { clock: new VirtualClock(), log: console })
const CAPACITY_RPS = (WORKERS * 1000) / SERVICE_MS

/** The generator's mix at one rate, as the simulator's streams. */
const mixAt = (rps) =>
  MIX.map(({ method, path, patienceMs }) => ({
    priority: classifier.classify({ method, target: path, headers: {}, peer: '127.0.0.1' }).priority,
    route: path.split('/')[1],
    rps: rps / MIX.length,
    timeoutMs: patienceMs,
  }))
const searchesAt = (rps) => ({ priority: 'interactive', route: 'search', rps, timeoutMs: 1000 })

/** The generator's load from its start. Each step is a second, a rate for the mix, and one for searches. */
function load(...steps) {
  const [[, firstRps, firstSearchRps], ...later] = steps
  const all = [[0, CALM_START.maxRps], [CALM_START.ms / 1000, firstRps, firstSearchRps], ...later]
  return all.flatMap(([from, rps, searchRps = USUAL_SEARCH_RPS], index) =>
    [...mixAt(rps), searchesAt(searchRps)].map((stream) => ({ ...stream, from, to: all[index + 1]?.[0] })),
  )
}

/** Plays the streams against the demo's shop. The result gives the share of some requests that ended in one way. */
function playShop(traffic, seconds, seed) {
  const each = (ms) => Object.fromEntries(mixAt(0).map(({ route }) => [route, ms]))
  const { requests } = simulate(
    {
      seconds,
      service: { workers: 1000, serviceMs: { ...each(0), search: 0 } },
      dependencies: {
        pool: { workers: WORKERS, serviceMs: each(SERVICE_MS), sigma: 0.02 },
        index: { workers: SEARCH_WORKERS, serviceMs: { search: SERVICE_MS }, sigma: 0.02 },
      },
      traffic: traffic.map((stream) => ({ ...stream, callers: 1 })),
    },
    seed,
  )
  return (result, picks) => {
    const sent = requests.filter(({ stream, atMs }) => picks(stream, atMs))
    return sent.filter((request) => request.result === result).length / sent.length
  }
}

test("in virtual time, twice the shop's capacity of the demo's load sheds bulk and serves critical", () => {
  const share = playShop(load([0, 2 * CAPACITY_RPS]), 20, 1)
  expect(share('shed', ({ priority }) => priority === 'bulk')).toBeGreaterThan(0.5)
  expect(share('served', ({ priority }) => priority === 'critical')).toBe(1)
})

test.each([
  ['as the first load', 2, []],
  ['after an overload', 8, [[0, 2 * CAPACITY_RPS]]],
])('in virtual time, a flood of searches %s sheds only searches', (_name, from, before) => {
  for (const seed of [1, 2, 3]) {
    const share = playShop(load(...before, [from, 0.6 * CAPACITY_RPS, SEARCH_FLOOD_RPS]), from + 12, seed)
    const isSettled = (atMs) => atMs > 1000 * (from + 8)
    expect(share('shed', ({ route }, atMs) => route === 'search' && isSettled(atMs))).toBeGreaterThan(0.3)
    expect(share('served', ({ route }, atMs) => route !== 'search' && isSettled(atMs))).toBe(1)
  }
})

test('a broken replica is named, and flooding search brings the load down to 60%', async () => {
  const demo = await startDemo()
  const { page, text, errors } = await open(demo.link)
  await page.check('#breaks-replica')
  await soon(() => text('#status')).toMatch(
    /Replica http:\S+ of upstream default is down.*fails calls that others answer/s,
  )

  await page.getByRole('button', { name: '120%' }).click()
  await page.check('#floods-search')
  await soon(demo.settings).toEqual({ loadRps: 120, workers: 10, breaksReplica: true, floodsSearch: true })
  await soon(() => page.textContent('#upstreams')).toContain('GET /search')
  expect(errors).toEqual([])
})

test('the controls are bounded, and no other page can drive them', async () => {
  const demo = await startDemo()
  const before = await demo.settings()
  const patch = (body, token = demo.token) => ({
    method: 'PATCH',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
  })
  const url = `${demo.adminUrl}/api/demo`
  expect((await fetch(url, patch({ loadRps: 100 }, 'guess'))).status).toBe(401)
  for (const body of [
    { loadRps: 1e6 },
    { loadRps: -1 },
    { workers: 0 },
    { workers: 'many' },
    { floodsSearch: 'yes' },
    [],
  ]) {
    expect((await fetch(url, patch(body))).status).toBe(400)
  }

  const site = await listen((_request, response) => response.end('another site'))
  const { page } = await open(`http://127.0.0.1:${site.address().port}`)
  const attempt = page.evaluate(([target, init]) => fetch(target, init), [url, patch({ loadRps: 100 })])
  await expect(attempt).rejects.toThrow('Failed to fetch')
  expect(await demo.settings()).toEqual(before)

  await page.goto(demo.adminUrl)
  await soon(() => page.innerText('#demo-hint')).toContain('open the whole link')
  expect(await page.isDisabled('#load')).toBe(true)
  await page.goto(`${demo.adminUrl}/#token=of-the-last-run`)
  await soon(() => page.innerText('#demo-hint')).toContain("The token in the link is not this demo's")
})
