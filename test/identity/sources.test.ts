import { hash } from 'node:crypto'
import { expect, test } from 'vitest'
import { resolveCallerId } from '../../src/policy/caller-id.ts'
import { enforce, folderWith, policyOf } from '../policy/harness.ts'

const basic = (pair) => `Basic ${Buffer.from(pair).toString('base64')}`
const TIERS = 'tiers: { anonymous: { rate: 1/min }, free: { rate: 2/min }, paid: { rate: 3/min } }\n'
const POLICY = `${TIERS}trustedProxies: [10.0.0.0/8]
callers:
  - apiKey:
      keys:
        - { id: acme, tier: paid, org: acme-inc, key: old-key }
        - { id: acme, tier: paid, key: clé }
        - { id: beta, sha256: ${hash('sha256', 'beta-key').toUpperCase()} }
  - apiKey: { name: partner, header: Authorization, keys: [{ id: acme, key: partner-key }, { id: other, key: "é:1" }] }
  - header: { from: [10.1.0.0/16], id: X-User, tier: x-plan, org: x-org }
`

test.each([
  [{ 'x-api-key': 'old-key' }, 'apiKey:acme', 'paid'],
  [{ 'x-api-key': Buffer.from('clé').toString('latin1') }, 'apiKey:acme', 'paid'],
  [{ 'x-api-key': 'beta-key' }, 'apiKey:beta', 'anonymous'],
  [{ 'x-api-key': hash('sha256', 'beta-key') }, 'ip:10.1.0.1', 'anonymous'],
  [{ 'x-api-key': 'OLD-KEY' }, 'ip:10.1.0.1', 'anonymous'],
  [{ authorization: 'partner-key' }, 'partner:acme', 'anonymous'],
  [{ authorization: 'bearer  partner-key' }, 'partner:acme', 'anonymous'],
  [{ authorization: basic('git:partner-key') }, 'partner:acme', 'anonymous'],
  [{ authorization: basic('partner-key:') }, 'partner:acme', 'anonymous'],
  [{ authorization: basic('partner-key:x-oauth-basic') }, 'partner:acme', 'anonymous'],
  [{ authorization: basic('partner-key').replace('Basic', 'basic ') }, 'partner:acme', 'anonymous'],
  [{ authorization: basic('partner-key:é:1') }, 'partner:other', 'anonymous'],
  [{ authorization: basic('acme:wrong') }, 'ip:10.1.0.1', 'anonymous'],
  [{ authorization: 'Basic !!' }, 'ip:10.1.0.1', 'anonymous'],
  [{ 'x-api-key': basic('git:old-key') }, 'ip:10.1.0.1', 'anonymous'],
  [{ 'x-api-key': 'old-key', 'x-user': 'ann' }, 'apiKey:acme', 'paid'],
  [{ 'x-api-key': 'wrong', 'x-user': 'ann', 'x-plan': 'free' }, 'header:ann', 'free'],
  [{ 'x-user': 'ip:192.0.2.1', 'x-plan': 'constructor' }, 'header:ip:192.0.2.1', 'anonymous'],
  [{ 'x-user': '', 'x-plan': 'paid' }, 'ip:10.1.0.1', 'anonymous'],
])('%j names %s in tier %s', (headers, id, tier) => {
  const { classify } = enforce(POLICY)
  for (const _ of ['first', 'again'])
    expect(classify('GET /', headers, '10.1.0.1').caller).toMatchObject({ id, tier: { name: tier } })
})

test('no key is still a limit, and invented keys earn no fresh budget', async () => {
  const { send } = enforce(POLICY)
  expect([await send('GET /'), await send('GET /'), await send('GET /', { 'x-api-key': 'new' })]).toEqual([
    'ok',
    'anonymous',
    'anonymous',
  ])
})

test('a named caller with no known tier gets defaultTier, or else the anonymous numbers under its own id', async () => {
  const beta = { 'x-api-key': 'beta-key' }
  const { exhaust } = enforce(POLICY)
  expect([await exhaust('GET /'), await exhaust('GET /', beta)]).toEqual([
    [1, 'anonymous'],
    [1, 'anonymous'],
  ])
  expect(await enforce(`${POLICY}defaultTier: free`).exhaust('GET /', beta)).toEqual([2, 'free'])
})

test('identity headers are believed only from their own peers, and removed from anyone else', () => {
  const { classify } = enforce(POLICY)
  const headers = { 'x-user': 'ann', x_plan: 'paid', 'x-org': 'x', 'x-forwarded-for': '10.1.0.1' }
  expect(classify('GET /', headers, '10.1.9.9')).toMatchObject({
    caller: { id: 'header:ann', org: 'x' },
    forbiddenHeaders: [],
  })
  expect(classify('GET /', headers, '10.2.0.1')).toMatchObject({
    caller: { id: 'ip:10.1.0.1', org: undefined },
    trustedPeer: true,
    forbiddenHeaders: ['x-user', 'x_plan', 'x-org'],
  })
})

test('very long ids stay short and apart', () => {
  const { classify } = enforce(POLICY)
  const [a, b] = ['a', 'b'].map(
    (last) => classify('GET /', { 'x-user': 'x'.repeat(9000) + last }, '10.1.0.1').caller.id,
  )
  expect(a).not.toBe(b)
  expect(a.length).toBeLessThan(100)
})

test('keys come from a file, which reads the environment, and the policy keeps none of them', () => {
  const at = folderWith({ 'keys.yaml': '\uFEFF- id: 007\r\n  tier: paid\r\n  key: ${KEY}\r\n' })
  const policy = policyOf(`${TIERS}callers: [{ apiKey: { keys: keys.yaml } }]`, { KEY: 'hunter2\n' }, at('p.yaml'))
  expect(enforce(policy).classify('GET /', { 'x-api-key': 'hunter2' }).caller.id).toBe('apiKey:007')
  expect(policy.files).toContain(at('keys.yaml'))
  expect([...policy.callers[0].keys.entries()].map(([digest]) => digest)).toEqual([hash('sha256', 'hunter2')])
})

test.each([
  ['beta', 'apiKey:beta'],
  ['header:beta', 'header:beta'],
  ['acme', undefined],
  ['ann', undefined],
  ['ip:::ffff:192.0.2.1', 'ip:192.0.2.1'],
  ['ip:2001:db8::/64', 'ip:2001:db8::/64'],
])('an operator who writes %s means %s', (written, id) => {
  expect(resolveCallerId(policyOf(POLICY).callers, written)).toBe(id)
})
