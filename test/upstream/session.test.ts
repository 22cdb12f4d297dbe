import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Replica } from '../../src/proxy/upstream/replica.ts'
import { sessionOf } from '../../src/proxy/upstream/session.ts'

const replicasAt = (ends) =>
  new Map(
    ends
      .map((end) => `http://127.0.0.${end}:3000`)
      .map((url) => [url, new Replica({ url, listed: 'http://api.test:3000' }, { name: 'default' }, undefined)]),
  )
const session = (affinity, headers = {}, id = '') =>
  sessionOf({ upstream: { name: 'default', affinity }, caller: { id } }, headers)
const homeOf = (id, replicas) => session({ kind: 'caller' }, {}, id).rank(replicas)[0]

test("the replicas' order changes nothing, and losing one moves only its own sessions", () => {
  const ends = fc.uniqueArray(fc.integer({ min: 1, max: 250 }), { minLength: 2, maxLength: 8 })
  fc.assert(
    fc.property(ends, fc.string({ minLength: 1 }), (all, id) => {
      const home = homeOf(id, replicasAt(all))
      const rest = replicasAt(all.slice(1).toReversed())
      return !rest.has(home) || homeOf(id, rest) === home
    }),
    { seed: 1 },
  )
})

test('callers with similar ids spread evenly', () => {
  const replicas = replicasAt([1, 2, 3, 4])
  const homes = Array.from({ length: 4000 }, (_, index) => homeOf(`key:${index}`, replicas))
  for (const url of replicas.keys()) expect(homes.filter((home) => home === url).length / 4000).toBeCloseTo(0.25, 1)
})

function answered(affinity, sent, answer) {
  const each = session(affinity, sent)
  each.sentTo(replicasAt([1]).values().next().value)
  each.tagAnswer(answer)
  return answer
}

test("a header is tagged only if the replica chose it, and an echo reads as the client's", () => {
  const affinity = { kind: 'header', name: 'x-session' }
  const issued = answered(affinity, {}, { 'x-session': 'one' })
  expect(issued['x-session']).toMatch(/^sw-[\da-f]{12}~one$/)
  expect(answered(affinity, { ...issued }, { 'x-session': 'one' })).toEqual(issued)
  expect(answered(affinity, { 'x-session': 'own' }, { 'x-session': 'own' })).toEqual({ 'x-session': 'own' })
  expect(answered(affinity, { ...issued }, {})).toEqual({})
})

test("a cookie stays as it is, and its tag's cookie has the same attributes", () => {
  const cookies = ['other=1', '__Host-sid=a=b; Path=/; Secure; Max-Age=60']
  expect(answered({ kind: 'cookie', name: '__Host-sid' }, {}, { 'set-cookie': cookies })['set-cookie']).toEqual([
    ...cookies,
    expect.stringMatching(/^__Host-sid-replica-default=[\da-f]{12}; Path=\/; Secure; Max-Age=60$/),
  ])
})
