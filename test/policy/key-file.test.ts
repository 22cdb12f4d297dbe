import { writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { errorsFrom, folderWith, policyOf } from './harness.ts'

const ITEMS = [
  '- { id: a, tier: paid, key: one }\n',
  '- { id: a, tier: free, key: two }\r\n',
  '- id: b\n  key: three\n',
  '- id: c\n\n# the key\n  key: four\n',
  '- # a comment first\n  id: d\n  key: five\n',
  '-\n  id: e\n  key: six\n',
  '- { id: f, key: "${KEY}" }\n',
  '- { id: g, org: &org x, key: seven }\n',
  '- { id: h, org: &org y, key: eight }\n- { id: i, org: *org, key: nine }\n',
  '- { id: j, org: *org, key: ten }\n',
  '- { id: k, kye: eleven }\n',
  '  org: z\n',
  '# a comment\n',
]

function load(at, { items, hasPaid, key }) {
  writeFileSync(at('keys.yaml'), items.join(''))
  const text = `tiers: { anonymous: {}, free: {}${hasPaid ? ', paid: {}' : ''} }\ncallers: [{ apiKey: { keys: keys.yaml } }]`
  return policyOf(text, { KEY: key }, at('p.yaml'))
}

test('a key file that is read again after an edit reads as it would the first time', () => {
  const edit = fc.record({
    items: fc.shuffledSubarray(ITEMS, { maxLength: 5 }),
    hasPaid: fc.boolean(),
    key: fc.constantFrom('twelve', 'thirteen'),
  })
  const outcome = (at, version) => {
    let found: unknown = 'refused'
    errorsFrom(() => {
      const { callers, digest } = load(at, version)
      found = { keys: [...callers[0].keys], digest }
    })
    return found
  }
  const edited = folderWith({})
  fc.assert(
    fc.property(edit, (version) => {
      expect(outcome(edited, version)).toEqual(outcome(folderWith({}), version))
    }),
    { seed: 4, numRuns: 300 },
  )
})

test('unchanged keys are not read again, a removed one is gone, and errors keep their lines', () => {
  const at = folderWith({})
  const read = (...items) => load(at, { items, hasPaid: true, key: '' })
  const callersOf = (policy) => [...policy.callers[0].keys.values()]
  const [a, , b, c] = ITEMS
  const before = callersOf(read(a, b))
  const after = callersOf(read(c, b))
  expect(after.map(({ id }) => id)).toEqual(['c', 'b'])
  expect(after[1]).toBe(before[1])
  expect(errorsFrom(() => read(c, b, b))).toEqual([
    `${at('keys.yaml')}:7:3: the same key is on line 5; a key names one caller`,
  ])
})
