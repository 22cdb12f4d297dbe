import { expect, test } from 'vitest'
import { soon, useBrowser } from './browser.ts'
import { POLICY, shed, startAdmin, TOKEN } from './rig.ts'

const open = useBrowser()

function overload({ observer, request, refuse, clock, state }, seconds) {
  state.load = { share: 16, inFlight: 15, queued: 4 }
  for (let second = 0; second < seconds; second++) {
    for (let each = 0; each < 20; each++) observer.ended(request('POST /checkout'), 'answered', 200, 60)
    observer.ended(request('GET /reports/1'), 'answered', 200, 60)
    for (let each = 0; each < 3; each++) observer.refused(request('GET /reports/1'), shed(), 'id')
    refuse('ann', 5)
    clock.advance(1000)
  }
}

const legend = (page, chart) => async () =>
  (await page.locator(`#${chart} :is(.u-label, .u-value)`).allTextContents()).join(' ')

test('it opens on the recent past, follows the present, and loads nothing from elsewhere', async () => {
  const admin = await startAdmin()
  overload(admin, 30)
  const { page, text, errors, requests, response } = await open(admin.url)

  await soon(() => text('#verdict')).toBe('Shedding bulk')
  expect(await text('#classes')).toMatch(/critical\s+100%.*bulk\s+25%/s)
  await soon(legend(page, 'goodput')).toContain('critical 20 interactive 0 background 0 bulk 1 offered 29')
  await soon(legend(page, 'shed')).toContain('bulk 3')
  await soon(legend(page, 'concurrency')).toContain('in flight 15 queued 4 limit 16')
  await soon(legend(page, 'latency')).toContain('critical 70')
  await soon(legend(page, 'quotas')).toContain('free 5')
  expect(await text('#chips')).toMatch(new RegExp(`Ready.*No Redis.*1 gateway.*${admin.state.policy.digest}`, 's'))
  expect(await page.isVisible('#demo')).toBe(false)

  admin.clock.advance(5000)
  admin.observer.reloaded(false)
  await soon(() => text('#verdict')).toBe('Waiting for the upstream to answer')
  expect(await text('#chips')).toContain('Policy reload failed')

  expect(errors).toEqual([])
  expect(requests.filter((url) => !url.startsWith(admin.url))).toEqual([])
  expect(response.headers()['content-security-policy']).toMatch(/^default-src 'none'(?!.*unsafe)/)

  await admin.close()
  await soon(() => text('#verdict')).toContain('not answering')
})

test("callers appear only with the token, and a caller's markup stays text", async () => {
  const admin = await startAdmin()
  const name = `<img src=x onerror="document.title='run'">`
  admin.refuse(name)
  const { page, text } = await open(admin.url)
  const submit = async (token) => {
    await page.fill('#token', token)
    await page.click('#unlock button')
  }

  await submit('wröng ✓')
  await soon(() => text('#callers')).toContain('turned that token down')
  expect(await page.content()).not.toContain('onerror')
  await submit(TOKEN)
  await soon(() => text('#callers')).toContain(`user:${name}`)
  expect([await page.locator('#callers img').count(), await page.title()]).toEqual([0, 'Spillway'])
})

test('each upstream has its own charts, and a narrow dark screen needs no sideways scrolling', async () => {
  const policy = `${POLICY.replace('/reports/**,', '/reports/**, upstream: reports,')}upstreams: { reports: "http://r.invalid" }`
  const admin = await startAdmin({ policy })
  overload(admin, 5)
  admin.refuse('x'.repeat(250))
  const { page, text, errors } = await open(`${admin.url}/#token=${TOKEN}`, {
    viewport: { width: 360, height: 740 },
    colorScheme: 'dark',
  })
  await soon(() => text('#verdict')).toBe('Nothing is being shed')
  await page.selectOption('#upstream', 'reports')
  await soon(() => text('#verdict')).toBe('Shedding bulk')
  expect(await text('#callers')).toContain('xxx')
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360)
  expect([page.url(), errors]).toEqual([`${admin.url}/`, []])
})

test("only the dashboard's own files are served", async () => {
  const { url } = await startAdmin()
  for (const name of ['..%2Fadmin.js', '%2E%2E%2F..%2Fcli.js', 'missing.js']) {
    expect((await fetch(`${url}/dashboard/${name}`)).status).toBe(404)
  }
})
