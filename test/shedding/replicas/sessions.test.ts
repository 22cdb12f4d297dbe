import { expect, test } from 'vitest'
import { Route } from '../../../src/shedding/measure/route.ts'
import { ReplicaSet } from '../../../src/shedding/replicas/replica-set.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'

const [ON_A, ON_B] = [
  ['a', 'b'],
  ['b', 'a'],
]

/** Two replicas, each of which has answered its sessions in 10 ms for a while. */
function warmPair() {
  const clock = new VirtualClock()
  const changes = []
  const replicas = new ReplicaSet(clock, (url, state, reason) => changes.push(`${url} ${state}: ${reason}`))
  const route = new Route('item', 'GET /item', 'interactive')
  const pick = (ranked, avoid = undefined) => replicas.pick(route, avoid, false, ranked)
  const call = (ranked, outcomeAt = (_url) => 'answered', latencyMs = 10) => {
    const attempt = pick(ranked)
    clock.advance(latencyMs)
    attempt.end(outcomeAt(attempt.url))
    return attempt.url
  }
  replicas.configure(['a', 'b'])
  for (let each = 0; each < 30; each++) for (const ranked of [ON_A, ON_B]) call(ranked)
  return { replicas, clock, changes, pick, call }
}

test("a session's long polls do not eject its replica", () => {
  const { clock, changes, pick, call } = warmPair()
  for (let round = 0; round < 5; round++) {
    const polls = Array.from({ length: 10 }, () => pick(ON_A))
    clock.advance(25_000)
    for (let each = 0; each < 200; each++) call(ON_B)
    for (const poll of polls) poll.end('answered')
  }
  expect(changes).toEqual([])
})

test('a session stays on its replica after a stale connection', () => {
  expect(warmPair().pick(ON_A, 'a').url).toBe('a')
})

test.each([
  ['unreachable', 1, 1],
  ['failed', 1, 5],
  ['timeout', 30_000, 5],
  ['abandoned', 2000, 5],
])(
  'sessions leave a replica whose calls end as %s, and return once one passes its trial',
  (outcome, latencyMs, lost) => {
    const { call, changes } = warmPair()
    for (let each = 0; each < lost; each++) expect(call(ON_A, () => outcome, latencyMs)).toBe('a')
    expect(call(ON_A)).toBe('b')
    for (let each = 0; each < 60; each++) expect(call(ON_B)).toBe('b')
    expect([call(ON_A), call(ON_A)]).toEqual(['a', 'a'])
    expect(changes.at(-1)).toBe('a warming: trial-passed')
  },
)

test('sessions stay on a replica that is ejected for being slow', () => {
  const { pick, clock, call, changes } = warmPair()
  while (changes.length === 0) {
    const attempt = pick(undefined, 'b')
    clock.advance(1000)
    attempt.end('answered')
    for (let each = 0; each < 10; each++) call(ON_B)
  }
  expect(changes).toEqual(['a ejected: slow'])
  expect(call(ON_A, undefined, 1000)).toBe('a')
})

test('a replica that fails its health check gets no call, not even a trial', () => {
  const { replicas, call } = warmPair()
  replicas.setUnwell(new Set(['a']))
  const urls = Array.from({ length: 1000 }, (_, index) => call(index % 2 ? ON_A : undefined))
  expect(new Set(urls)).toEqual(new Set(['b']))
})

test('passing a health check does not bring back a replica that fails real calls', () => {
  const { replicas, call, changes } = warmPair()
  for (let each = 0; each < 5; each++) call(ON_A, () => 'failed')
  replicas.setUnwell(new Set(['a']))
  replicas.setUnwell(new Set())
  expect(changes).toEqual(['a ejected: failing'])
})
