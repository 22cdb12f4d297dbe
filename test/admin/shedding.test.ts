import { hostname } from 'node:os'
import { expect, test } from 'vitest'
import { REASONS } from '../../src/shedding/status.ts'
import {
  bottleneck,
  bottleneckEvent,
  NOON,
  OTHER_REASON,
  POLICY,
  REASON,
  replica,
  replicaEvent,
  route,
  scrape,
  startAdmin,
} from './rig.ts'

async function seriesOf(url, name) {
  const series = [...(await scrape(url))].filter(([each]) => each.startsWith(`${name}{`))
  return Object.fromEntries(series.map(([each, value]) => [each.slice(name.length + 1, -1), value]))
}

const changesOf = (url) => seriesOf(url, 'spillway_shedding_changes_total')

test('a change is logged with its reason, and an ejection or a stall is a warning', async () => {
  const { observer, lines } = await startAdmin()
  observer.sheddingChanged(bottleneckEvent())
  observer.sheddingChanged(bottleneckEvent({ state: 'stalled', limit: Infinity }))
  observer.sheddingChanged(replicaEvent())
  observer.sheddingChanged(replicaEvent({ state: 'warming' }))
  const line = { message: 'shedding changed', upstream: 'default', reason: REASON, explanation: REASONS[REASON] }
  expect(lines).toEqual([
    { ...line, level: 'info', kind: 'bottleneck', bottleneck: 1, state: 'limited', limit: 24 },
    { ...line, level: 'warn', kind: 'bottleneck', bottleneck: 1, state: 'stalled', limit: null },
    { ...line, level: 'warn', kind: 'replica', replica: 'http://b.invalid', state: 'ejected' },
    { ...line, level: 'info', kind: 'replica', replica: 'http://b.invalid', state: 'warming' },
  ])
})

test('a frequent reason is sampled in the log, hides no other, and is counted in full', async () => {
  const { observer, lines, url, close } = await startAdmin()
  for (let each = 0; each < 100; each++) observer.sheddingChanged(bottleneckEvent())
  observer.sheddingChanged(bottleneckEvent({ reason: OTHER_REASON }))
  observer.sheddingChanged(replicaEvent({ reason: OTHER_REASON }))
  expect(await changesOf(url)).toEqual({
    [`upstream="default",kind="bottleneck",state="limited",reason="${REASON}"`]: 100,
    [`upstream="default",kind="bottleneck",state="limited",reason="${OTHER_REASON}"`]: 1,
    [`upstream="default",kind="replica",state="ejected",reason="${OTHER_REASON}"`]: 1,
  })
  await close()
  expect(lines).toMatchObject([
    ...Array(10).fill({ reason: REASON }),
    ...Array(2).fill({ reason: OTHER_REASON }),
    { message: 'log lines omitted', kind: `shedding:${REASON}`, omitted: 90 },
  ])
})

test('a reload keeps the changes of an upstream that stays and drops those of one that goes', async () => {
  const { observer, url, usePolicy } = await startAdmin()
  observer.sheddingChanged(replicaEvent())
  const before = await changesOf(url)
  usePolicy(`${POLICY.replace('/reports/**,', '/reports/**, upstream: old,')}upstreams: { old: "http://old.invalid" }`)
  observer.sheddingChanged(replicaEvent({ upstream: 'old' }))
  expect(Object.values(await changesOf(url))).toEqual([1, 1])
  usePolicy(POLICY)
  observer.sheddingChanged(replicaEvent({ upstream: 'old' }))
  expect(await changesOf(url)).toEqual(before)
})

test('gauges count bottlenecks in every state, and only an ejected replica is down', async () => {
  const { url, state } = await startAdmin()
  state.shedding = {
    bottlenecks: ['limited', 'open', 'limited'].map((state, id) => bottleneck({ id, state })),
    replicas: ['healthy', 'warming', 'ejected'].map((state) => replica({ url: `http://${state}.invalid`, state })),
  }
  expect(await seriesOf(url, 'spillway_bottlenecks')).toMatchObject({
    'upstream="default",state="open"': 1,
    'upstream="default",state="limited"': 2,
    'upstream="default",state="stalled"': 0,
  })
  expect(await seriesOf(url, 'spillway_replica_up')).toEqual({
    'upstream="default",replica="http://healthy.invalid"': 1,
    'upstream="default",replica="http://warming.invalid"': 1,
    'upstream="default",replica="http://ejected.invalid"': 0,
  })
})

test('routes are not even listed for anyone without the token', async () => {
  const { url, state, clock, api } = await startAdmin()
  clock.advance(1000)
  for (const path of ['metrics', 'dashboard/state', 'api/shedding']) await (await fetch(`${url}/${path}`)).text()
  expect(state.routeReads).toBe(0)
  await api('shedding')
  expect(state.routeReads).toBe(1)
})

test('the API gives reasons as sentences, and null for what is infinite or unmeasured', async () => {
  const { api, state } = await startAdmin()
  state.shedding = {
    bottlenecks: [bottleneck({ limit: Infinity, routes: [route(), route({ unloadedMs: undefined })] })],
    replicas: [replica()],
    events: [bottleneckEvent({ limit: Infinity }), replicaEvent()],
  }
  const why = { unixMs: NOON, reason: REASON, explanation: REASONS[REASON] }
  expect((await api('shedding')).body).toEqual({
    scope: 'local',
    note: expect.stringContaining('no Redis'),
    host: hostname(),
    unixMs: NOON,
    upstreams: [
      {
        upstream: 'default',
        bottlenecks: [bottleneck({ limit: null, routes: [route(), route({ unloadedMs: null })] })],
        replicas: [replica()],
        changes: [
          { ...why, kind: 'bottleneck', bottleneck: 1, state: 'limited', limit: null },
          { ...why, kind: 'replica', replica: 'http://b.invalid', state: 'ejected' },
        ],
      },
    ],
  })
})

test("limits are called the fleet's only while Redis is there", async () => {
  const link = { available: true, stats: {}, run: async () => [] }
  const { api } = await startAdmin({ link })
  expect((await api('shedding')).body.scope).toBe('fleet')
  link.available = false
  expect((await api('shedding')).body).toMatchObject({ scope: 'local', note: expect.stringContaining('unavailable') })
})
