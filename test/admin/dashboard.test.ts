import { expect, test } from 'vitest'
import { standardOutput } from '../../src/telemetry/logs/log-output.ts'
import { gatewayWith } from '../support/gateway.ts'
import { soon, useBrowser } from './browser.ts'
import {
  bottleneck,
  bottleneckEvent,
  fakeLink,
  NOON,
  POLICY,
  replica,
  replicaEvent,
  route,
  startAdmin,
  TOKEN,
  TWO_UPSTREAMS,
} from './rig.ts'

const CHECKOUT = 'POST /checkout'
const SEARCH = 'GET /search'
const REPORT = 'GET /reports/1'
const WELL = { [CHECKOUT]: { 200: 20 } }
const MARKUP = `<img src=x onerror="document.title='run'">`

const openPage = useBrowser()

async function open(url, options) {
  const opened = await openPage(url, { timezoneId: 'UTC', ...options })
  const { page } = opened
  const headline = () =>
    page.evaluate(() => {
      const verdict = document.getElementById('verdict')
      return `${verdict.parentElement.className}: ${verdict.textContent}`
    })
  return {
    ...opened,
    /** The page refreshes when its tab comes back, which saves the wait for its timer. */
    async expectHeadline(expected) {
      await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')))
      await soon(headline).toBe(expected)
    },
    legend: (chart) => async () =>
      (await page.locator(`#${chart} :is(.u-label, .u-value)`).allTextContents()).join(' '),
  }
}

test('it opens on the recent past, and loads nothing from elsewhere', async () => {
  const admin = await startAdmin()
  admin.state.load = { share: 16, inFlight: 15, queued: 4 }
  admin.play(30, { ...WELL, [REPORT]: { 200: 1, upstream: 3 }, [SEARCH]: { quota: 5 } })
  const { page, text, legend, expectHeadline, errors, requests, response } = await open(admin.url)

  await expectHeadline('warn: Shedding bulk at upstream default')
  expect(await text('#status')).toMatch(/since 12:00:01, 29 s ago.*Shed: 75% of bulk/s)
  expect(await text('#classes')).toMatch(/critical\s+100%.*bulk\s+25%/s)
  await soon(legend('goodput')).toBe('at 12:00:30 critical 20 interactive 0 background 0 bulk 1 offered 29')
  await soon(legend('shed')).toContain('bulk 3')
  await soon(legend('concurrency')).toContain('in flight 15 queued 4 limit 16')
  await soon(legend('latency')).toContain('critical 70')
  await soon(legend('quotas')).toContain('free 5')
  expect(await text('#chips')).toMatch(new RegExp(`No Redis.*1 gateway.*${admin.state.policy.digest}`, 's'))
  expect(await page.isVisible('#demo')).toBe(false)

  const { width } = await page.locator('#goodput .u-over').boundingBox()
  await page.hover('#goodput .u-over', { position: { x: 0.75 * width, y: 20 } })
  await soon(legend('latency')).toMatch(/^at 12:00:1[456]/)

  expect(errors).toEqual([])
  expect(requests.filter((url) => !url.startsWith(admin.url))).toEqual([])
  expect(response.headers()['content-security-policy']).toMatch(/^default-src 'none'(?!.*unsafe)/)
})

test('each trouble of an upstream leads the page in its colour, and stays in the timeline', async () => {
  const admin = await startAdmin({ policy: TWO_UPSTREAMS })
  const { page, text, legend, expectHeadline, errors } = await open(admin.url)
  await expectHeadline(': No traffic')

  admin.play(10, { [SEARCH]: { 200: 160, 500: 1 } })
  await expectHeadline('good: All is well')
  expect(await text('#status')).toContain('Failed and abandoned requests, if any, are too few for a warning')

  admin.play(10, { ...WELL, [REPORT]: { 200: 5, upstream: 15 } })
  await expectHeadline('warn: Shedding bulk at upstream reports')
  expect(await text('#picker [aria-pressed=true]')).toBe('reports')

  admin.play(10, { ...WELL, [REPORT]: { 500: 5, upstream: 15 } })
  await expectHeadline('bad: Upstream reports fails 100% of its requests')
  await soon(legend('failures')).toContain('5xx 5')

  const down = (url) => replica({ url, state: 'ejected' })
  const events = [replicaEvent({ reason: 'unreachable' })]
  admin.state.shedding = { reports: { replicas: [down('http://a.invalid'), down('http://b.invalid')], events } }
  admin.play(10, { ...WELL, [REPORT]: { unreachable: 20 } })
  await expectHeadline('bad: Upstream reports is down')

  admin.state.shedding = { reports: { replicas: [replica(), down('http://b.invalid')], events } }
  admin.play(10, { ...WELL, [REPORT]: { 200: 20 } })
  await expectHeadline('warn: Replica http://b.invalid of upstream reports is down')
  expect(await text('#upstreams')).toMatch(
    /^reports.*1 of 2 replicas.*b\.invalid.*down.*takes no connections.*default/s,
  )

  admin.state.shedding = {}
  admin.play(10, { [CHECKOUT]: { abandoned: 20 } })
  await expectHeadline('bad: Upstream default is not answering')
  expect(await text('#status')).toContain('Clients leave before an answer comes: 100% of critical')
  await soon(legend('failures')).toContain('abandoned 20')

  admin.play(10, { ...WELL, [SEARCH]: { 200: 20, shadow: 8 } })
  await expectHeadline('warn: Would shed interactive at upstream default')
  expect(await text('#status')).toContain('40% of interactive')
  await soon(legend('shed')).toContain('would be shed 8')

  await page.click('#picker [value=reports]')
  await soon(() => text('#picker [aria-pressed=true]')).toBe('reports')
  expect(await text('#timeline')).toMatch(
    /Would shed.*Ongoing.*not answering.*Replica.*reports is down.*fails 100%.*12:00:11\s+Shedding bulk at upstream reports\s+Ended at 12:00:35.*started/s,
  )
  expect(errors).toEqual([])
})

test("Redis's outage is told from a quota, its loss is remembered, and another gateway's trouble is placed", async () => {
  const others = []
  const silent = []
  const link = fakeLink(others, silent)
  const admin = await startAdmin({ link })
  link.available = false
  admin.play(5, { [CHECKOUT]: { store: 7 }, [SEARCH]: { denied: 2 } })
  const { text, expectHeadline } = await open(admin.url)
  await expectHeadline('bad: Redis is away')
  expect(await text('#status')).toContain('onStoreFailure: deny answer 503 to 100% of critical')
  expect(await text('#classes')).toMatch(/critical.*Redis away: 7.*interactive.*denied: 2/s)
  expect(await text('#classes')).not.toContain('quota')
  expect(await text('#chips')).toContain('Other gateways unseen')

  link.available = true
  link.stats.losses++
  admin.play(61, WELL)
  await expectHeadline('warn: Redis lost its data')
  expect(await text('#status')).toContain('since 12:00:06, 60 s ago')
  expect(await text('#timeline')).toMatch(
    /12:00:06\s+Redis lost its data\s+12:00:01\s+Redis is away\s+Ended at 12:00:06/,
  )

  const incidents = [{ kind: 'gateway-full', severity: 'bad', title: MARKUP, sinceUnixMs: NOON }]
  const usual = {
    policyDigest: admin.state.policy.digest,
    lastReloadSucceeded: true,
    ready: true,
    servedRps: 1,
    refusedRps: 0,
  }
  others.push(
    { ...usual, id: 'b2', host: 'gateway-2', incidents },
    { ...usual, id: 'c3', host: 'gateway-3', policyDigest: 'other' },
  )
  silent.push({ ...usual, id: 'd4', host: 'gateway-4' })
  admin.play(1, WELL)
  await soon(async () => (await admin.api('fleet')).body.gateways).toHaveLength(3)
  admin.play(1, WELL)
  await expectHeadline(`bad: ${MARKUP}`)
  expect(await text('#status')).toMatch(
    /on gateway-2 \(b2\).*gateway-4 \(d4\) has stopped reporting.*2 different policies/s,
  )
  expect(await text('#fleet')).toMatch(/gateway-2.*1 incident.*gateway-3.*older release/s)
})

test('each other warning leads the page, and nothing of the past reads as the present', async () => {
  const admin = await startAdmin()
  const { page, text, expectHeadline } = await open(admin.url)
  const busy = { [CHECKOUT]: { 200: 99 } }

  admin.state.shedding = { bottlenecks: [bottleneck({ state: 'limited', inFlight: 1, shedding: ['bulk'] })] }
  admin.play(5, { ...busy, [REPORT]: { upstream: 1 } })
  await expectHeadline('warn: Shedding bulk at upstream default')
  expect(await text('#upstreams')).toContain('shedding bulk')
  admin.play(6, { [SEARCH]: { quota: 50 } })
  await expectHeadline('warn: Limits refuse 100% of the requests to upstream default')
  expect(await text('#upstreams')).not.toContain('shedding bulk')
  expect(await text('#timeline')).toContain('At the time: It is full.')

  admin.state.load = { queued: 3 }
  admin.play(6, busy)
  await expectHeadline('warn: Requests are queueing for upstream default')
  admin.state.load = {}
  admin.play(1, { [REPORT]: { gateway: 1 } })
  await expectHeadline('bad: A gateway is overloaded')
  admin.state.unreadyReason = 'draining'
  admin.play(6, busy)
  await expectHeadline('bad: No gateway is ready for traffic')
  expect(await text('#status')).toMatch(/A gateway is not ready.*draining/s)
  admin.state.unreadyReason = undefined

  standardOutput.dropped.add({ lines: 1, requests: 1 })
  admin.play(1, busy)
  await expectHeadline('warn: The access log has lost lines')
  admin.state.hasStaleKeyList = true
  admin.play(1, busy)
  await expectHeadline('warn: A key list is out of date')
  for (let each = 0; each < 3; each++) {
    admin.play(1, { ...busy, [REPORT]: { 500: 1 } })
    admin.play(9, busy)
  }
  await expectHeadline('warn: An endpoint of upstream default fails every request')
  expect(await text('#status')).toContain('line 12 of the policy (bulk)')

  // No two of those reports came in neighbouring seconds, so their latencies make no line.
  const showsBulk = () => {
    const canvas = document.querySelector('#latency canvas')
    return canvas
      .getContext('2d')
      .getImageData(0, 0, canvas.width, canvas.height)
      .data.join()
      .includes('217,87,138,255')
  }
  await soon(() => page.evaluate(showsBulk)).toBe(true)

  admin.play(5, { [SEARCH]: { 200: 20, shadow: 8 } })
  await expectHeadline('warn: Would shed interactive at upstream default')
})

test("a real gateway's rejected policy shows its line to all, and its text with the token", async () => {
  const token = 'a+b/c=&d'
  const gateway = await gatewayWith(POLICY, { env: { SPILLWAY_ADMIN_TOKEN: token } })
  await gateway.replacePolicy(POLICY.replace('priority: critical', 'priority: critcal'))
  const { page, text, expectHeadline } = await open(gateway.adminUrl)
  await expectHeadline('warn: The policy has an error at line 10 of policy.yaml')
  expect(await text('#status')).toMatch(/last good policy, \w+, is still in force.*enter the admin token/s)
  expect(await (await fetch(`${gateway.adminUrl}/dashboard/state`)).text()).not.toContain('endpoints')

  await page.goto(`${gateway.adminUrl}/#token=${token}`)
  await soon(() => text('#status')).toMatch(/policy\.yaml:10:\d+: .*critical/)
  expect(page.url()).toBe(`${gateway.adminUrl}/`)
})

test('through a restart the page says how stale it is, and the charts have a gap', async () => {
  const first = await startAdmin()
  first.play(20, WELL)
  const { page, text, legend, expectHeadline } = await open(first.url)
  await expectHeadline('good: All is well')
  await first.close()
  await expectHeadline('bad: This gateway is not answering')
  await page.clock.setFixedTime(Date.now() + 600_000)
  await expectHeadline('bad: This gateway is not answering')
  await soon(() => text('#status')).toContain('from 12:00:20, 10 min ago')

  const second = await startAdmin({ port: Number(new URL(first.url).port), startUnixMs: NOON + 40_000 })
  second.play(20, WELL)
  await expectHeadline('good: All is well')
  expect(await text('#timeline')).toMatch(/12:00:40\s+This gateway started/)
  const painted = (share) =>
    page.evaluate((x) => {
      const canvas = document.querySelector('#goodput canvas')
      const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = document.querySelector('#goodput .u-over')
      const { data } = canvas
        .getContext('2d')
        .getImageData(offsetLeft + x * offsetWidth, offsetTop + offsetHeight / 2, 1, 8)
      return data.filter((_, index) => index % 4 === 3).every(Boolean)
    }, share)
  await soon(legend('goodput')).toMatch(/^at 12:01:00/)
  expect([await painted(0.15), await painted(0.5), await painted(0.85)]).toEqual([true, false, true])
})

test('callers and routes need the token and stay text, and any caller or organisation can be looked up', async () => {
  const policy = `${POLICY.replace('id: x-user', 'id: x-user, org: x-org')}  team: { per: org, rate: 50/h }`
  const admin = await startAdmin({ policy })
  admin.refuse(MARKUP, 9)
  for (let each = 0; each < 8; each++) admin.refuse(`loud-${each}`, 5)
  admin.refuse('quiet')
  const headers = { 'x-user': 'quiet', 'x-org': 'acme' }
  const { charges } = admin.state.classifier.classify({ method: 'GET', target: '/search', headers, peer: '127.0.0.1' })
  await admin.state.quotas.charge(charges)
  admin.state.shedding = {
    bottlenecks: [bottleneck({ state: 'limited', routes: [route({ route: `GET /${MARKUP}` })] })],
    events: [
      bottleneckEvent({ reason: 'calls-late', state: 'suspected' }),
      bottleneckEvent({ reason: 'queue-confirmed' }),
    ],
  }
  const { page, text, expectHeadline } = await open(admin.url)
  const submit = async (field, value) => {
    await page.fill(field, value)
    await page.press(field, 'Enter')
  }

  await submit('#token', 'wröng ✓')
  await soon(() => text('#token-error')).toBe("That token is not this gateway's SPILLWAY_ADMIN_TOKEN.")
  expect(await text('#upstreams')).toMatch(/limit 8.*limited.*Latency fell when fewer calls were sent/s)
  expect(await page.content()).not.toContain('onerror')
  await submit('#token', TOKEN)
  await soon(() => text('#callers')).toContain(`user:${MARKUP}`)
  expect(await text('#upstreams')).toContain(`GET /${MARKUP}`)
  expect(await text('#callers')).not.toContain('quiet')

  await page.click('.bottleneck summary')
  admin.play(10, WELL)
  await expectHeadline('good: All is well')
  expect(await text('#upstreams')).toContain('More calls are in flight')

  await submit('#caller-id', 'quiet')
  await soon(() => text('#caller')).toMatch(/user:quiet.*free\s+80 of 100.*Over quota: free.*GET \/search/s)
  await submit('#caller-id', 'org:acme')
  await soon(() => text('#caller')).toMatch(/org:acme.*team.*30 of 50/s)
  await submit('#caller-id', 'org:')
  await soon(() => text('#caller')).toBe('Name an organisation.')
  await page.click('#callers button')
  await soon(() => text('#caller')).toContain(`user:${MARKUP}`)
  expect([await page.locator('main img').count(), await page.title()]).toEqual([0, 'Spillway'])
})

test('a gateway with no token says how to get one', async () => {
  const { page, text } = await open((await startAdmin({ token: undefined })).url)
  await soon(() => text('#callers')).toContain('start the gateway with SPILLWAY_ADMIN_TOKEN set')
  expect(await page.isVisible('#unlock')).toBe(false)
})

test('on a phone, long names are neither cut off nor widen the page, and a tap gives the time', async () => {
  const long = 'x'.repeat(60)
  const policy = TWO_UPSTREAMS.replaceAll('reports:', `${long}:`)
    .replace('upstream: reports', `upstream: ${long}`)
    .replace('trial', `y${long}`)
  const admin = await startAdmin({ policy })
  admin.state.shedding = {
    bottlenecks: [bottleneck({ routes: [route({ route: `GET /${long}${long}` })] })],
    replicas: [replica(), replica({ url: `http://${long}.invalid`, state: 'ejected' })],
  }
  admin.refuse('x'.repeat(250), 1, { kind: 'refusal', reason: 'quota', limits: [`y${long}`] })
  admin.play(290, { [REPORT]: { 200: 1, upstream: 1 } })
  const { page, text, legend, errors } = await open(`${admin.url}/#token=${TOKEN}`, {
    viewport: { width: 360, height: 740 },
    colorScheme: 'dark',
    hasTouch: true,
  })
  await page.click('#callers button[value^=user]')
  await soon(() => text('#caller')).toContain('x'.repeat(250))
  const overflowing = await page.evaluate(() =>
    [...document.querySelectorAll('body *:not(.u-wrap *)')]
      .filter(
        (each) =>
          each.getBoundingClientRect().right >
          (each.parentElement.closest('.panel') ?? document.body).getBoundingClientRect().right,
      )
      .map((each) => each.outerHTML.slice(0, 80)),
  )
  expect([overflowing, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([[], 360])
  await page.tap('#goodput .u-over')
  await soon(legend('goodput')).toMatch(/^at 12:02:2\d/)
  expect(errors).toEqual([])
})

test("only the dashboard's own files are served", async () => {
  const { url } = await startAdmin()
  for (const name of ['..%2Fadmin.js', '%2E%2E%2F..%2Fcli.js', 'missing.js']) {
    expect((await fetch(`${url}/dashboard/${name}`)).status).toBe(404)
  }
})
