import { expect, test } from 'vitest'
import { resolveCallerId } from '../../src/policy/caller-id.ts'
import { enforce, policyOf } from './harness.ts'

const policy = policyOf(`callers: [{ apiKey: { keys: [{ id: acme, key: k }] } }]
tiers: { anonymous: { rate: 1/h } }
overrides:
  ip:198.51.0.0/16: { anonymous: { rate: deny } }
  ip:198.51.100.7: { anonymous: { rate: 4/h } }
  ip:198.51.100.0/24: { anonymous: { rate: 3/h } }
  ip:2001:db8::/32: { anonymous: { rate: 5/h } }
  ip:2001:db8:0:1::: { anonymous: { rate: 6/h } }
  ip:2001:db8:0:1::9/128: { anonymous: { rate: 7/h } }`)

test.each([
  ['198.52.0.1', 1],
  ['198.51.7.7', 0],
  ['198.51.100.8', 3],
  ['::ffff:198.51.100.8', 3],
  ['198.51.100.7', 4],
  ['2001:db8:ffff::1', 5],
  ['2001:db8:0:1::1', 6],
  ['2001:db8:0:1::9', 7],
  ['2001:db9::1', 1],
])('the narrowest range that holds %s allows %i', async (peer, allowed) => {
  expect((await enforce(policy).exhaust('GET /', {}, { peer }))[0]).toBe(allowed)
})

test('each address of a range has its own counter, and no key lifts its denial', async () => {
  const { exhaust, send } = enforce(policy)
  for (const peer of ['198.51.100.1', '198.51.100.2']) expect((await exhaust('GET /', {}, { peer }))[0]).toBe(3)
  expect(await send('GET /', { 'x-api-key': 'k' }, { peer: '198.51.7.7' })).toBe('denied by anonymous')
})

test('prefix counts a network as one, under the id that an operator types', async () => {
  const { send, classify } = enforce('limits: { l: { per: ip, prefix: { v4: 23, v6: /48 }, rate: 1/h } }')
  const peers = ['200.0.2.1', '200.0.3.9', '200.0.4.1', '2001:db8:1:1::1', '2001:db8:1:2::1', '2001:db8:2::1']
  const outcomes = []
  for (const peer of peers) outcomes.push(await send('GET /', {}, { peer }))
  expect(outcomes).toEqual(['ok', 'l', 'ok', 'ok', 'l', 'ok'])
  const owners = [peers[1], peers[3]].map((peer) => classify('GET /', {}, peer).charges[0].owner)
  expect(owners).toEqual(['ip:200.0.2.0/23', 'ip:2001:db8:1::/48'])
  expect(['ip:200.0.3.9/23', 'ip:2001:DB8:1:0::/48'].map((typed) => resolveCallerId([], typed))).toEqual(owners)
})
