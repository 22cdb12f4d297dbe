import { writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { RecentKeys } from '../../src/identity/key-grace.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { enforce, errorsFrom, folderWith, policyOf, START } from '../policy/harness.ts'

const POLICY = `callers: [{ apiKey: { keys: keys.yaml } }, { jwt: { secret: s3cret } }]
tiers: { anonymous: {}, free: {}, paid: {} }`

const row = (id, tier = 'paid') => `- id: ${id}\n  key: ${id}-key\n  tier: ${tier}\n  org: acme\n`
const flowRow = (id) => `- { id: ${id}, tier: paid, org: acme, key: ${id}-key }\n`

/** `save` reloads as the gateway does: a file that does not load leaves the last good one. */
function gatewayWith(text, policy = POLICY, at = folderWith({})) {
  const clock = new VirtualClock(START)
  let current: ReturnType<typeof enforce>
  const save = (keys) => {
    writeFileSync(at('keys.yaml'), keys)
    errorsFrom(() => {
      current = enforce(policyOf(policy, {}, at('p.yaml')), { clock, previous: current?.classifier })
    })
  }
  save(text)
  const classify = (key) => current.classify('GET /', { 'x-api-key': key })
  const who = (key) => {
    const { id, tier, org } = classify(key).caller
    return id.startsWith('ip:') ? 'nobody' : `${id} ${tier.name} ${org}`
  }
  return { clock, save, who, classify }
}

test('wherever a file is cut, no key that stays is lost, and no part of a key passes for it', () => {
  const at = folderWith({})
  const before = row('ann') + flowRow('bob') + row('gone') + row('cy')
  const after = row('new') + row('cy') + flowRow('bob') + row('ann')
  const cuts = fc.array(fc.nat(after.length), { minLength: 3, maxLength: 3 })
  fc.assert(
    fc.property(cuts, (lengths) => {
      const { clock, save, who } = gatewayWith(before, POLICY, at)
      const check = () => {
        for (const id of ['ann', 'bob', 'cy']) expect(who(`${id}-key`)).toBe(`apiKey:${id} paid acme`)
        for (const part of ['n', 'new-', 'c', 'cy-ke', 'a', 'ann-']) expect(who(part)).toBe('nobody')
      }
      for (const length of [...lengths.sort((a, b) => a - b), after.length]) {
        save(after.slice(0, length))
        check()
        clock.advance(1000)
      }
      expect(who('new-key')).toBe('apiKey:new paid acme')
      clock.advance(6000)
      check()
      expect(who('gone-key')).toBe('nobody')
    }),
    { seed: 2, numRuns: 60 },
  )
})

test('a removal applies after seven seconds, however often the file is saved meanwhile', () => {
  const { clock, save, who } = gatewayWith(row('ann') + row('gone'))
  for (let second = 0; second < 7; second++) {
    save(row('ann') + row(`new${second}`))
    expect(who('gone-key')).toBe('apiKey:gone paid acme')
    clock.advance(1000)
  }
  expect(who('gone-key')).toBe('nobody')
  save(row('ann'))
  expect(who('gone-key')).toBe('nobody')
})

test('a change that no cut explains applies at once, and a key with no line break after it applies late', () => {
  const { clock, save, who } = gatewayWith(row('ann'))
  save(`${row('ann', 'free')}- id: new\n  key: new-key`)
  expect([who('ann-key'), who('new-key')]).toEqual(['apiKey:ann free acme', 'nobody'])
  clock.advance(7000)
  expect(who('new-key')).toBe('apiKey:new anonymous undefined')
})

test('the first letters of a key stay refused when the read that had them is the oldest one kept', () => {
  const { clock, save, who } = gatewayWith(row('ann'))
  save(`${row('ann')}- id: new\n  key: new-`)
  clock.advance(1000)
  save(row('ann') + row('new'))
  clock.advance(6500)
  expect([who('new-'), who('new-key')]).toEqual(['nobody', 'apiKey:new paid acme'])
})

test('wherever a CSV file is cut, no key that stays is lost, and no part of a key passes for it', () => {
  const before = 'id,tier,org,key\nann,paid,acme,ann-key\nbob,paid,acme,bob-key\n'
  const after = before.replace('ann,', 'new,paid,acme,new-key\nann,')
  const at = folderWith({})
  for (let length = 0; length <= after.length; length++) {
    const { save, who } = gatewayWith(before, POLICY, at)
    save(after.slice(0, length))
    for (const id of ['ann', 'bob']) expect(who(`${id}-key`)).toBe(`apiKey:${id} paid acme`)
    for (const part of ['n', 'new-', 'ann-ke', 'b']) expect(who(part)).toBe('nobody')
  }
})

test('the keys of a long list wait longer, since its whole file takes seconds to parse', () => {
  const whole = new RecentKeys({ keys: { size: 500_000, get: () => ({ id: 'ann' }) } }, undefined, 0)
  const half = new RecentKeys({ keys: { size: 9, get: () => undefined } }, whole, 0)
  expect([half.get('digest', 16_999), half.get('digest', 17_000)]).toEqual([{ id: 'ann' }, undefined])
})

test('an override lasts for as long as its key does', () => {
  const { save, classify } = gatewayWith(
    row('ann') + row('bob'),
    `${POLICY}\noverrides: { bob: { paid: { rate: deny } } }`,
  )
  save(row('ann'))
  expect(classify('bob-key').denials).toMatchObject([{ name: 'paid' }])
})

test('a row with an unknown tier gets defaultTier', () => {
  const { save, who } = gatewayWith(row('ann'), `${POLICY}\ndefaultTier: free`)
  save(row('ann') + row('bob', 'gold'))
  expect(who('bob-key')).toBe('apiKey:bob free acme')
})
