import { spawnSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { isInstalled, ROOT, temporaryFolder } from '../../loadtest/harness/processes.ts'
import { HAPROXY, NO_GATEWAY, SPILLWAY } from '../../loadtest/scenarios/contenders.ts'
import { haproxyConfig } from '../../loadtest/scenarios/haproxy-config.ts'
import { resultsTable } from '../../loadtest/scenarios/report.ts'
import { playRound } from '../../loadtest/scenarios/round.ts'
import { obstacleTo, PUBLISHED } from '../../loadtest/scenarios/selection.ts'
import { harmAtMost, served } from '../../loadtest/simulator/checks.ts'
import { mix } from '../../loadtest/simulator/scenario.ts'
import { SCENARIOS } from '../../loadtest/simulator/scenarios/catalogue.ts'

const hasHaproxy = isInstalled('haproxy')

test('every contender meets the same arrivals over sockets, and the table says what each missed', async () => {
  const scenario = {
    about: 'a little of everything',
    seconds: 2,
    timeoutMs: 30_000,
    service: {
      workers: 20,
      serviceMs: { item: 5, login: 5, chat: 20, broken: 5 },
      statuses: { login: 401 },
      prefillMs: { chat: 5 },
      faulty: { broken: 1 },
      pollMs: { poll: Infinity },
    },
    replicas: [{}, {}],
    traffic: [
      ...mix(20),
      ...['login', 'chat', 'broken'].map((route) => ({ priority: 'critical', route, burst: 2 })),
      { priority: 'bulk', route: 'poll', burst: 1, from: 1.5, timeoutMs: 200 },
    ],
    checks: [harmAtMost([0, 2], {}, 0), served([0, 2], { route: 'broken' }, 50)],
  }
  const contenders = hasHaproxy ? [SPILLWAY, HAPROXY, NO_GATEWAY] : [SPILLWAY, NO_GATEWAY]
  const rows = await playRound([{ name: 'sampler', scenario }], contenders, 1)

  const [{ results }] = rows
  for (const { requests } of results) {
    const outcomes = new Set(requests.map(({ stream, result }) => `${stream.route ?? 'item'} ${result}`))
    expect([...outcomes].sort()).toEqual([
      'broken failed',
      'chat served',
      'item served',
      'login served',
      'poll gave-up',
    ])
    expect(requests.map(({ atMs }) => atMs)).toEqual(results[0].requests.map(({ atMs }) => atMs))
  }
  const text = resultsTable(rows, contenders, 1)
  expect(text.match(/✗ broken % served, 0–2 s: 0 < 50/g)).toHaveLength(contenders.length)
  expect(text).toMatch(/\| Held +\| 0 of 1 /)
})

test('a row is marked noisy by lag or by stolen time', () => {
  const row = (name, lagMs, stolenShare) => ({
    name,
    scenario: { about: '' },
    stolenShare,
    results: [{ lagMs, missed: [] }],
  })
  const text = resultsTable([row('quiet', 5, 0), row('late', 500, 0), row('robbed', 5, 0.2)], [SPILLWAY], 1)
  expect(text).toContain('--only late robbed')
  expect(text).toContain('3 of 3')
})

test('the published scenarios can be played over sockets', () => {
  expect(PUBLISHED.filter((name) => obstacleTo(SCENARIOS.get(name)))).toEqual([])
})

test.runIf(hasHaproxy)('HAProxy accepts its configuration for every scenario that can be played', () => {
  const path = join(temporaryFolder(), 'haproxy.cfg')
  const env = { PATH: `${process.env.PATH}:/usr/sbin` }
  for (const [name, scenario] of SCENARIOS) {
    if (obstacleTo(scenario)) continue
    const replicaPorts = (scenario.replicas ?? [{}]).map((_, index) => 2000 + index)
    writeFileSync(path, haproxyConfig(scenario, 1999, replicaPorts))
    const { status, stderr } = spawnSync('haproxy', ['-c', '-f', path], { env, encoding: 'utf8' })
    expect(status, `${name}: ${stderr}`).toBe(0)
  }
})

test.each([
  ['--only colapse', 'The scenarios are twice-capacity'],
  ['--only calm fifty-gateways', 'because it has more than 3 gateways'],
  ['--only calm --docs', 'cannot be used with'],
])('scenarios %s is bad usage', (args, message) => {
  const command = ['--import', 'tsx', 'loadtest/main.ts', 'scenarios', ...args.split(' ')]
  const { status, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, encoding: 'utf8' })
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining(message) })
})
