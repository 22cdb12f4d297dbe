import { expect, test } from 'vitest'
import { firstGrant } from '../../../src/shedding/planner.ts'
import { ReplicaHealth } from '../../../src/shedding/replicas/replica-health.ts'
import { REPLICAS } from '../../../src/shedding/tuning.ts'
import { ask, policyOf, sheddingFor, workOf } from '../support.ts'

const HEALTHY = () => [20, 'answered']
const FAILING = () => [1, 'failed']

/** Each replica is a function from a call's work to how long it takes and how it ends. A test may swap them. */
function pool(replicas) {
  let urls = Object.keys(replicas)
  const { shedding, clock, events } = sheddingFor({ default: { urls } })
  return {
    clock,
    events,
    changes: () =>
      events.filter(({ kind }) => kind === 'replica').map(({ url, state, reason }) => `${url} ${state}: ${reason}`),
    add(url, replica) {
      replicas[url] = replica
      urls = Object.keys(replicas)
      shedding.configure(policyOf({ default: { urls } }))
    },
    /** Sends 200 requests a second by default, and returns the calls that were made. */
    run(durationMs, workAt = (_index) => workOf(), gapMs = 5) {
      const calls = []
      for (let index = 0; index < durationMs / gapMs; index++) {
        const work = workAt(index)
        ask(shedding, work, (permit) => {
          const attempt = shedding.pickReplica(work, urls, undefined)
          const [latencyMs, outcome] = replicas[attempt.url](work)
          const call = { url: attempt.url, priority: work.priority, atMs: clock.nowMs() }
          calls.push(call)
          clock.after(latencyMs, () => {
            call.counted = attempt.end(outcome)
            permit.release(call.counted)
          })
        })
        clock.advance(gapMs)
      }
      return calls
    },
  }
}

/** Three replicas that have been healthy for two seconds. */
function warmPool() {
  const replicas = { a: HEALTHY, b: HEALTHY, c: HEALTHY }
  const world = pool(replicas)
  world.run(2000)
  return { replicas, ...world }
}

const to = (url, calls) => calls.filter((call) => call.url === url)
const shareOf = (url, calls) => to(url, calls).length / calls.length

test.each([
  ['failing', FAILING],
  ['unreachable', () => [1, 'unreachable']],
])('a replica that is %s is ejected within two seconds', (reason, sick) => {
  const { replicas, run, changes } = warmPool()
  replicas.c = sick
  run(2000)
  expect(changes()).toEqual([`c ejected: ${reason}`])
  expect(shareOf('c', run(5000))).toBeLessThan(0.005)
})

test.each([
  ['avoided, when few calls are in flight', 20, []],
  ['ejected, when many are', 100, ['c ejected: silent']],
])('a silent replica is %s', (_, latencyMs, expected) => {
  const healthy = () => [latencyMs, 'answered']
  const replicas = { a: healthy, b: healthy, c: healthy }
  const { run, changes } = pool(replicas)
  run(2000)
  replicas.c = () => [30_000, 'timeout']
  run(2000)
  expect(changes()).toEqual(expected)
  expect(shareOf('c', run(5000))).toBeLessThan(0.005)
})

test('a replica that turns slow is avoided within two seconds, and then ejected', () => {
  const { replicas, run, changes } = warmPool()
  replicas.c = () => [300, 'answered']
  run(2000)
  expect(shareOf('c', run(5000))).toBeLessThan(0.02)
  run(30_000)
  expect(changes()).toEqual(['c ejected: slow'])
})

test('when most replicas turn slow, none is ejected for it', () => {
  const { replicas, run, changes } = warmPool()
  replicas.b = replicas.c = () => [300, 'answered']
  run(40_000)
  expect(changes()).toEqual([])
})

test('the rest between trial calls doubles, up to a bound', () => {
  const { replicas, run } = warmPool()
  replicas.c = () => [0, 'unreachable']
  const times = to('c', run(20_000)).map(({ atMs }) => atMs)
  expect(times.slice(1).map((atMs, index) => atMs - times[index])).toEqual([500, 1000, 2000, 4000, 5000, 5000])
})

test('trial calls spare critical requests, unless there are no others', () => {
  const { replicas, run, changes } = warmPool()
  replicas.c = FAILING
  run(1000)
  const mixed = run(20_000, (index) => workOf(index % 37 === 0 ? 'bulk' : 'critical'))
  expect(new Set(to('c', mixed).map(({ priority }) => priority))).toEqual(new Set(['bulk']))
  replicas.c = HEALTHY
  run(11_000, () => workOf('critical'))
  expect(changes()).toContain('c warming: trial-passed')
})

test('they spare them when the other calls come many seconds apart too', () => {
  const { replicas, run } = warmPool()
  replicas.c = FAILING
  run(1000)
  const sparse = run(2_000_000, (index) => workOf(index % 15 === 0 ? 'bulk' : 'critical'), 4000)
  expect(new Set(to('c', sparse).map(({ priority }) => priority))).toEqual(new Set(['bulk']))
})

test('a replica that answers a trial call returns, and works up to its full share', () => {
  const { replicas, run, changes } = warmPool()
  replicas.c = FAILING
  run(300)
  replicas.c = HEALTHY
  expect(shareOf('c', run(1500))).toBeLessThan(0.1)
  run(REPLICAS.warmUpMs)
  expect(changes()).toEqual(['c ejected: failing', 'c warming: trial-passed', 'c healthy: warmed-up'])
  expect(shareOf('c', run(1000))).toBeCloseTo(1 / 3, 1)
})

test('a replica that a reload adds works up to its full share', () => {
  const { add, run, changes } = warmPool()
  add('d', HEALTHY)
  expect(shareOf('d', run(1000))).toBeLessThan(0.05)
  run(REPLICAS.warmUpMs)
  expect(changes()).toEqual(['d healthy: warmed-up'])
  expect(shareOf('d', run(1000))).toBeCloseTo(1 / 4, 1)
})

test.each([
  ['all fail', FAILING],
  ['all turn slow', () => [300, 'answered']],
  ['one route fails everywhere', ({ segments }) => (segments[0] === 'broken' ? FAILING() : HEALTHY())],
])('none is ejected when %s', (_, behaviour) => {
  const { replicas, run, changes } = warmPool()
  Object.assign(replicas, { a: behaviour, b: behaviour, c: behaviour })
  run(10_000, (index) => workOf('interactive', { path: index % 4 === 0 ? '/broken' : '/item' }))
  expect(changes()).toEqual([])
})

test('of unequal replicas, the slower gets fewer calls and stays in use', () => {
  const { run, changes } = pool({ quick: () => [100, 'answered'], slower: () => [200, 'answered'] })
  run(5000)
  const share = shareOf('slower', run(5000))
  expect(share).toBeGreaterThan(0.1)
  expect(share).toBeLessThan(1 / 3)
  expect(changes()).toEqual([])
})

test("a sick replica's calls are not measured, so its 503s start no search for a limit", () => {
  const { replicas, run, events } = warmPool()
  replicas.c = () => [1, 'rejected']
  expect(new Set(to('c', run(10_000)).map(({ counted }) => counted))).toEqual(new Set(['unmeasured']))
  expect(events.filter(({ kind }) => kind === 'bottleneck')).toEqual([])
})

test('an exempt request, which picks a replica and takes no slot, does not disturb a regrouping', () => {
  const urls = ['a', 'b']
  const { shedding } = sheddingFor({ default: { urls } })
  shedding.pickReplica(workOf('critical', { path: '/healthz' }), urls, undefined).end('answered')
  const [member] = shedding.shared.values()
  const grant = firstGrant(0)
  member.receive({ leads: false, grants: [{ ...grant, bottlenecks: [{ ...grant.bottlenecks[0], id: 2 }] }] })
  expect(shedding.status(false)[0].bottlenecks).toMatchObject([{ id: 2 }])
})

test('a replica whose clients give up later than its siblings answer gets fewer calls', () => {
  const { replicas, run } = warmPool()
  let calls = 0
  replicas.c = () => (calls++ % 3 === 0 ? [20, 'answered'] : [100, 'abandoned'])
  run(2000)
  expect(shareOf('c', run(2000))).toBeLessThan(0.05)
})

test.each([
  ['ejected', false, false],
  ['ejected', true, true],
  ['healthy', true, false],
])(
  'with few calls, a replica that is %s, beside siblings that are crowded (%s), is tried: %s',
  (state, crowded, tried) => {
    expect(new ReplicaHealth('a', state, 0).isRested('quick', false, crowded, 60_000)).toBe(tried)
  },
)

test('a replica that only paused is back at its full share as soon as the pause lasted', () => {
  const healthy = () => [100, 'answered']
  const replicas = { a: healthy, b: healthy }
  const { run, changes, clock } = pool(replicas)
  run(2000)
  const resumesMs = clock.nowMs() + 1200
  replicas.b = () => [100 + Math.max(0, resumesMs - clock.nowMs()), 'answered']
  run(3500)
  expect(changes()).toEqual(['b ejected: silent', 'b warming: trial-passed', 'b healthy: warmed-up'])
})

test.each([
  ['one replica hangs', ['c'], 'unmeasured'],
  ['all hang', ['a', 'b', 'c'], 'timeout'],
])('when %s (%j), a call that is lost before any ejection counts as %s', (_, hung, counted) => {
  const { replicas, run, changes } = warmPool()
  run(1000)
  for (const url of hung) replicas[url] = () => [1000, 'timeout']
  const calls = run(300, undefined, 50)
  run(1000, undefined, 1000)
  expect(changes()).toEqual([])
  expect(to('c', calls).at(-1).counted).toBe(counted)
})
