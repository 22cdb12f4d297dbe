import { hash } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { PolicyReader } from '../../src/app/policy-reader.ts'
import { systemClock } from '../../src/clock.ts'
import { parseKeyList } from '../../src/policy/keys/key-list.ts'
import { KeyTable } from '../../src/policy/keys/table.ts'
import { errorsFrom, folderWith, policyOf, UPSTREAM } from './harness.ts'

const TIERS = 'tiers: { anonymous: {}, free: {}, paid: {} }\n'

function read(at, ...items) {
  writeFileSync(at('keys'), items.length === 1 ? items[0] : items.join(''))
  return policyOf(`${TIERS}callers: [{ apiKey: { keys: ./keys } }]`, { KEY: 'from-env' }, at('p.yaml'))
}

const entriesOf = ({ callers }) => Object.fromEntries(callers[0].keys.entries())
const idsOf = (policy) =>
  Object.values(entriesOf(policy))
    .map(({ id }) => id)
    .sort()
const warningsOf = ({ warnings }) => warnings.map(({ line, message }) => `${line} ${message}`)

const BIG_ID = '12345678901234567890'
const EXPECTED = {
  [hash('sha256', 'one')]: { id: '007', tier: 'paid', org: 'Müller, Ltd' },
  [hash('sha256', 'two')]: { id: BIG_ID },
}
const TWO = hash('sha256', 'two')
const CSV = `id,key,sha256,tier,org\n007,one,,paid,"Müller, Ltd"\n${BIG_ID},,${TWO},,\n`
const separated = (by) => CSV.replace(/,(?! )/g, by)
const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')

test.each([
  ['YAML', `- { id: 007, key: one, tier: paid, org: "Müller, Ltd" }\n- id: ${BIG_ID}\n  sha256: ${TWO}\n`],
  [
    'indented YAML',
    `---\n  - id: 007 # spy\n    key: one\n    tier: paid\n    org: Müller, Ltd\n\n  - { id: ${BIG_ID}, key: two }`,
  ],
  [
    'YAML with anchors',
    `- { id: 007, key: one, tier: paid, org: &a "Müller, Ltd" }\n- { <<: { id: ${BIG_ID} }, key: two }\n`,
  ],
  ['YAML in brackets', `[{ id: 007, key: one, tier: paid, org: 'Müller, Ltd' }, { id: ${BIG_ID}, key: two }]`],
  [
    'JSON',
    `\uFEFF[{"id":"007","key":"one","tier":"paid","org":"M\\u00fcller, Ltd"},\n\t{"id":${BIG_ID},"key":"two","tier":null,"org":""}]`,
  ],
  ['CSV', CSV],
  ['CSV with a BOM and CRLF', `\uFEFF${CSV.replaceAll('\n', '\r\n')}`],
  ['CSV with CR and no last line break', CSV.trim().replaceAll('\n', '\r')],
  ['CSV with semicolons', `sep=;\n${separated(';')}`],
  ['tabs in UTF-16', utf16(separated('\t'))],
  ['big-endian UTF-16', utf16(CSV).swap16()],
  ['CSV with a title, blank rows and an empty column', `Our keys,,\n\n${CSV.replaceAll('\n', ',\n,,,,,\n\n')}`],
  ['CSV with spaces and capitals', separated(' , ').replace(/^.*/, (header) => header.toUpperCase())],
  ['CSV in quotes, with short rows', `"Id","Key","Tier","Org"\n"007","one","paid","Müller, Ltd"\n"${BIG_ID}","two"\n`],
])('%s gives the same keys, and no warning', (_, text) => {
  const policy = read(folderWith({}), text)
  expect([entriesOf(policy), warningsOf(policy)]).toEqual([EXPECTED, []])
})

test('YAML and JSON files read the environment, and anchors reach across other rows', () => {
  const at = folderWith({})
  const yaml = read(
    at,
    '- { id: a, org: &o x, key: a }\n',
    '- { id: b, key: b }\n',
    '- { id: c, org: *o, key: "${KEY}" }\n',
  )
  expect(entriesOf(yaml)[hash('sha256', 'from-env')]).toEqual({ id: 'c', org: 'x' })
  expect(Object.keys(entriesOf(read(at, '[{"id": "a", "key": "${KEY}"}]')))).toEqual([hash('sha256', 'from-env')])
})

test('YAML rows may be loosely written, and a repeated key names the lines of both rows', () => {
  const policy = read(
    folderWith({}),
    '- id: a\n\n# the key\n  key: a\n',
    '- # a comment first\n  id: b\n  key: b\n',
    '-\n  id: c\n  key: c\n',
    '- { id: d, org: &org x, key: d }\r\n',
    '- { id: e, org: &org y, key: e }\n',
    '- id: f\n  org: *org\n  key: f\n',
    '- id: g\n  key: f\n',
  )
  expect([idsOf(policy).join(''), entriesOf(policy)[hash('sha256', 'f')].org]).toEqual(['abcdef', 'y'])
  expect(warningsOf(policy)).toEqual([expect.stringMatching(/^16 the same key is on line 13/)])
})

test('after any edit a gateway reads its key file as it would the first time, warnings and digest too', async () => {
  const at = folderWith({})
  const reader = new PolicyReader(at('p.yaml'), {}, { clock: systemClock, onKeyFile() {} })
  onTestFinished(() => reader.close())
  const outcome = (policy) => [entriesOf(policy), warningsOf(policy), policy.digest]
  const [a, b, bad] = ['- { id: a, tier: paid, key: a }\n', '- id: b\n  key: b\n', '- { id: c, kye: c }\n']
  const noPaid = TIERS.replace(', paid: {}', '')
  for (const [rows, tiers, ids, warnings] of [
    [a + b, TIERS, 'ab', 0],
    [a + b, noPaid, 'ab', 1],
    [a + b, TIERS, 'ab', 0],
    [bad + b, TIERS, 'b', 1],
    [bad + b, TIERS, 'b', 1],
    [b + bad + a, TIERS, 'ab', 1],
  ]) {
    const text = `${tiers}callers: [{ apiKey: { keys: ./keys } }]`
    writeFileSync(at('keys'), rows)
    const loaded = await reader.read(UPSTREAM + text)
    reader.use(loaded)
    expect([idsOf(loaded.policy).join(''), loaded.policy.warnings.length]).toEqual([ids, warnings])
    expect(outcome(loaded.policy)).toEqual(outcome(policyOf(text, {}, at('p.yaml'))))
  }
})

test('a YAML row means the same whether or not it is plain enough to skip the parser', () => {
  const part = fc.constantFrom(...'aZ0é_.@/+=- ', ...'aaaa', ...':#,"\'\\$&*~{}\t\u00a0', 'null', 'id: ', ', org: ')
  const value = fc
    .tuple(fc.constantFrom('', '"', "'"), fc.string({ unit: part, maxLength: 4 }))
    .map(([q, v]) => q + v + q)
  const outcome = (text) => {
    const { keys, faults } = parseKeyList(Buffer.from(text), {})
    return [[...new KeyTable(keys).entries()], faults.length > 0]
  }
  fc.assert(
    fc.property(value, fc.constantFrom('id', 'org', 'key'), fc.boolean(), (written, name, isFlow) => {
      const pairs = Object.entries({ id: 'a', key: 'k', [name]: written }).map((pair) => pair.join(': '))
      const row = isFlow ? `- { ${pairs.join(', ')} }\n` : `- ${pairs.join('\n  ')}\n`
      expect(outcome(row)).toEqual(outcome(`${row}# a comment is for the parser\n`))
    }),
    { seed: 4, numRuns: 500 },
  )
})

test('a table finds each key and each id, and no other', () => {
  const rows = Array.from({ length: 300 }, (_, index) => `c${index % 100},k${index}\n`)
  const { keys } = read(folderWith({}), 'id,key\n', ...rows).callers[0]
  for (let index = 0; index < 400; index++) {
    expect(keys.get(hash('sha256', `k${index}`))?.id).toBe(index < 300 ? `c${index % 100}` : undefined)
    expect([...keys.withId(`c${index}`)]).toHaveLength(index < 100 ? 3 : 0)
  }
})

test.each([
  ['x,1.2E+15,,', /^4 a spreadsheet has rounded this key.*format the column as text/, false],
  ['"1,23457E+15",x,,', /^4 a spreadsheet has rounded this id/, false],
  ['x,x,1.2E+15,', /^4 a spreadsheet has rounded this org/, true],
  ['x,x,Acme, Inc,note', /^4 this row has more cells than the header/, false],
  ['x,,"Big" Corp,', /^4 expected one of key or sha256/, false],
  ['M\xfcller,x,,', /^4 this id is not UTF-8 text/, false],
  ['x,,,', /^4 expected one of key or sha256/, false],
  ['x,kept,,', /^4 the same key is on line 2/, false],
])('the CSV row %s is a warning with its line, and the rest applies', (row, message, isUsed) => {
  const text = `id,key,org,\r\nkept,kept,,"two\r\nlines"\r\n${row}\r\nlast,last,,\r\n`
  const policy = read(folderWith({}), Buffer.from(text, 'latin1'))
  expect(idsOf(policy)).toEqual(['kept', 'last', ...(isUsed ? ['x'] : [])])
  expect(warningsOf(policy)).toEqual([expect.stringMatching(message)])
})

test('bad items of a JSON list are warnings with their lines, and a further field gets only one', () => {
  const items = [
    '{"id":"a","key":"a","tags":["x",{"id":"y"}]}',
    '{"id":"b","key":"b","tags":[]}',
    '[{"id":"c"}]',
    '{"id":{},"key":"d"}',
  ]
  const policy = read(folderWith({}), `[\n${items.join(',\n')}\n]`)
  expect(idsOf(policy)).toEqual(['a', 'b'])
  expect(warningsOf(policy)).toEqual(
    [/^2 unknown key "tags"/, /^4 .*expected a map/, /^5 invalid id/].map((each) => expect.stringMatching(each)),
  )
})

test.each([
  ['{ url: "ftp://h/s3cret" }', /invalid url: expected an http or https URL/],
  ['{ url: "https://me:s3cret@h/" }', /no credentials in the URL/],
  ['{ url: "https://h/", every: 10ms }', /1s or more/],
  ['{ url: "https://h/", headers: { a: "s3cret\\nb" } }', /one line of ASCII text/],
  ['{ url: "https://h/", headers: { "Bearer s3cret": x } }', /expected header names/],
  ['{ every: 5s }', /url is missing/],
])('keys: %s is an error that repeats no secret', (keys, message) => {
  const errors = errorsFrom(() => policyOf(`callers: [{ apiKey: { keys: ${keys} } }]`))
  expect(errors).toContainEqual(expect.stringMatching(message))
  expect(errors.join()).not.toContain('s3cret')
})

describe('a bad row', () => {
  const [kept, added] = ['kept', 'added'].map((id) => `- { id: ${id}, tier: paid, key: ${id} }\n`)

  test.each([
    ['- { id: x, tier: gold, key: x }', /unknown tier "gold".*gets defaultTier/, true],
    ['- { id: x, email: x, key: x }', /unknown key "email"/, true],
    ['- { id: x, tier: , key: x }', /tier is empty/, true],
    ['- { id: x, key: kept }', /the same key/, false],
    ['- { id: x, sha256: 12 }', /invalid sha256/, false],
    ['- { key: x }', /id is missing/, false],
    ['- { id: x, key: "${UNSET}" }', /UNSET is not set/, false],
    ['- { id: x, org: *none, key: x }', /no &anchor/, true],
    ['- { id: "x, key: x }', /invalid YAML/, false],
    ['- id: x: y', /invalid YAML/, false],
    ['- x', /expected a map/, false],
  ])('%s is a warning, and the rest applies', (row, message, isUsed) => {
    const at = folderWith({})
    const policy = read(at, '# keys\n', kept, `${row}\n`, added)
    expect(idsOf(policy)).toEqual(['added', 'kept', ...(isUsed ? ['x'] : [])])
    expect(policy.warnings[0]).toMatchObject({ file: at('keys'), message: expect.stringMatching(message) })
    expect([3, 4]).toContain(policy.warnings[0].line)
  })

  test.each([
    '<html>Bad gateway</html>\n',
    `keys:\n${kept}`,
    `${kept}- { id: x, ke`,
    `${kept}- id: x`,
    '- x\n',
    '# none\n',
    '[{"id":"a","key":"a"},{"id":"b","key":"b"}',
    '{"keys":[{"id":"a","key":"a"}]}',
    `[{"id":${'['.repeat(40)}`,
    'id,key\n',
    'id,key\na,a\nb',
    'id,key\na,a\nb,"b\nc,c\n',
    'id,key,key\na,a,b\n',
    'a,a\nb,b\n',
  ])('is an error if the file is %j, which is no list or only the start of one', (text) =>
    expect(errorsFrom(() => read(folderWith({}), text))).not.toEqual([]),
  )

  test('in a long file keeps its line, and many give few warnings', () => {
    const rows = Array.from(
      { length: 100 },
      (_, i) => `- { id: c${i}, tier: gold, ${i < 50 ? 'key' : 'sha256'}: k${i} }\n`,
    )
    const policy = read(folderWith({}), ...rows)
    expect([policy.callers[0].keys.size, policy.warnings.length, policy.warnings[0].line]).toEqual([50, 22, 51])
    expect(warningsOf(policy).slice(-2)).toEqual(
      [/^71 30 more/, /^1 unknown tier.*all 50 rows/].map((each) => expect.stringMatching(each)),
    )
  })
})
