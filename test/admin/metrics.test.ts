import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { findProgram } from '../support/programs.mjs'
import { overQuota, POLICY, scrape, shed, startAdmin } from './rig.ts'

const requests = (priority, outcome) =>
  `spillway_requests_total{upstream="default",priority="${priority}",outcome="${outcome}"}`

test('health holds while readiness fails and says why', async () => {
  const { url, state } = await startAdmin()
  expect((await fetch(`${url}/readyz`)).status).toBe(200)
  state.unreadyReason = 'draining'
  const response = await fetch(`${url}/readyz`)
  expect([response.status, await response.text()]).toEqual([503, 'draining\n'])
  expect((await fetch(`${url}/healthz`)).status).toBe(200)
})

test('every request is counted once, under how it ended', async () => {
  const { url, observer, request } = await startAdmin()
  const checkout = request('POST /checkout', 'ann')
  observer.ended(checkout, 'answered', 200, 5)
  observer.ended(checkout, 'answered', 404, 5)
  observer.ended(checkout, 'answered', 500, 5)
  observer.ended(checkout, 'unreachable', 502, 5)
  observer.ended(checkout, 'timeout', 504, 5)
  observer.ended(checkout, 'abandoned', 0, 5)
  observer.refused(checkout, overQuota('free'), 'id')
  observer.refused(checkout, { ...overQuota('free'), reason: 'denied' }, 'id')
  observer.refused(checkout, { ...overQuota('free'), reason: 'store' }, 'id')
  observer.refused(request('GET /reports/1', 'ann'), shed('gateway'), 'id')
  observer.wouldRefuse(checkout, overQuota('trial'), 'id')
  observer.wouldRefuse(checkout, shed(), 'id')
  observer.badRequest('malformed')

  const counted = [...(await scrape(url))].filter(([name, value]) => value > 0 && name.includes('_total{'))
  const once = ['upstream_error', 'unreachable', 'timeout', 'abandoned', 'over_quota', 'denied', 'store_unavailable']
  expect(Object.fromEntries(counted)).toEqual({
    [requests('critical', 'served')]: 2,
    ...Object.fromEntries(once.map((outcome) => [requests('critical', outcome), 1])),
    [requests('bulk', 'shed')]: 1,
    'spillway_shed_total{upstream="default",priority="bulk",cause="gateway"}': 1,
    'spillway_shadow_shed_total{upstream="default",priority="critical"}': 1,
    'spillway_limit_refusals_total{limit="free",mode="enforced"}': 3,
    'spillway_limit_refusals_total{limit="trial",mode="shadow"}': 1,
    'spillway_bad_requests_total{reason="malformed"}': 1,
  })
})

test('latencies fill a cumulative histogram in seconds, in a page that promtool accepts', async () => {
  const { url, observer, request } = await startAdmin()
  for (const ms of [10, 12, 40, 90_000]) observer.ended(request('POST /checkout'), 'answered', 200, ms)
  const metrics = await scrape(url)
  const part = (name, le = '') =>
    metrics.get(`spillway_request_duration_seconds_${name}{upstream="default",priority="critical"${le}}`)
  const buckets = ['0.005', '0.01', '0.025', '0.05', '60', '+Inf'].map((le) => part('bucket', `,le="${le}"`))
  expect([buckets, part('count'), part('sum')]).toEqual([[0, 1, 2, 3, 3, 4], 4, 90.062])

  const input = await (await fetch(`${url}/metrics`)).text()
  const lint = spawnSync(findProgram('promtool'), ['check', 'metrics'], { input, encoding: 'utf8' })
  expect([lint.status, lint.stdout + lint.stderr]).toEqual([0, ''])
})

test('the series that alerts read exist before any traffic', async () => {
  const metrics = await scrape((await startAdmin()).url)
  expect(Object.fromEntries(metrics)).toMatchObject({
    [requests('critical', 'shed')]: 0,
    [requests('critical', 'timeout')]: 0,
    'spillway_shed_total{upstream="default",priority="critical",cause="gateway"}': 0,
    spillway_redis_fallback: 0,
    spillway_redis_outages_total: 0,
    spillway_policy_last_reload_successful: 1,
    spillway_ready: 1,
  })
})

test('a failed reload shows until one succeeds', async () => {
  const { url, observer } = await startAdmin()
  observer.reloaded(false)
  expect((await scrape(url)).get('spillway_policy_last_reload_successful')).toBe(0)
  observer.reloaded(true)
  expect(Object.fromEntries(await scrape(url))).toMatchObject({
    spillway_policy_last_reload_successful: 1,
    'spillway_policy_reloads_total{result="failed"}': 1,
    'spillway_policy_reloads_total{result="succeeded"}': 1,
  })
})

test('reloads keep the counts of what stays and drop the series of what goes, even with requests in flight', async () => {
  const { url, observer, request, usePolicy, refuse } = await startAdmin()
  refuse('ann', 3)
  const before = [...(await scrape(url)).keys()]
  for (let round = 0; round < 20; round++) {
    usePolicy(
      POLICY.replace('trial', `trial-${round}`)
        .replace('/reports/**,', `/r${round}/**, upstream: u${round},`)
        .concat(`upstreams: { u${round}: "http://u${round}.invalid" }`),
    )
    const late = request(`GET /r${round}/x`, 'ann')
    observer.wouldRefuse(late, overQuota(`trial-${round}`), 'id')
    expect((await scrape(url)).get(`spillway_limit_refusals_total{limit="trial-${round}",mode="shadow"}`)).toBe(1)
    usePolicy(POLICY)
    observer.ended(late, 'answered', 200, 1)
    observer.refused(late, overQuota(`trial-${round}`), 'id')
  }
  const after = await scrape(url)
  expect([...after.keys()]).toEqual(before)
  expect(after.get('spillway_limit_refusals_total{limit="free",mode="enforced"}')).toBe(3)
})
