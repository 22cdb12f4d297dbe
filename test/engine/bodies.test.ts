import { hash } from 'node:crypto'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { enforce, policyOf } from '../policy/harness.ts'
import { FORM, JSON_TYPE, MULTIPART, multipart, part } from './bodies.ts'

const read = async (policy, body, headers = JSON_TYPE, target = '/') =>
  enforce(policy).classify(`POST ${target}`, headers).unread.withBody(Buffer.from(body))

describe('per: body.username', () => {
  const policy = policyOf('server: { bodyReadSize: 1MB }\nlimits: { l: { per: body.username, rate: 5/h } }')
  const subjects = async (...request) => (await read(policy, ...request)).charges.map(({ subject }) => subject)
  const bob = '{"username":"bob"}'
  const zipped = (coding, type = JSON_TYPE) => ({ ...type, 'content-encoding': coding })

  test.each([
    [bob],
    ['\ufeff {"user\\u006eame" : " B\\u004fB "}'],
    ['{"username":"ｂó\u200bb"}'],
    ['{"username":"bob\\u0000x"}'],
    ['{"username":"bob","username":"x"}'],
    ['{"username":"x","USERNAME":"bob"}'],
    ['{"user_name":"bob","pad":NaN}'],
    ['{"username":["x",["bob"]]}'],
    [`[{"username":"x"},${bob}]`],
    [bob, {}],
    [bob, FORM],
    [bob, { 'content-type': 'text/plain' }],
    ['{"username":"x","y":"&username=bob&"}', FORM],
    [
      '{"username":"x","y":"&username=bob&"}',
      { 'content-type': 'application/json; application/x-www-form-urlencoded' },
    ],
    [gzipSync(bob), zipped('gzip')],
    [deflateSync(bob), zipped('Deflate')],
    [brotliCompressSync(bob), zipped('br')],
    ['{"username":"x"}', JSON_TYPE, '/?username=bob'],
    ['', {}, '/?username=bob'],
    ['a=1&%75sername=+b%6Fb', FORM],
    ['username=bob', {}],
    ['username=x&username[]=bob', FORM],
    ['a=1;username=bob', FORM],
    ['+username%00x=bob', FORM],
    [multipart(part('username', 'x'), part('file', 'y', '; filename="a.txt"'), part('username', 'bob')), MULTIPART],
    [
      multipart('Content-Type: text/plain; charset=utf-8\r\nContent-Disposition: form-data; name=username\r\n\r\nbob'),
      MULTIPART,
    ],
  ])("%j with %j is charged to bob's counter", async (...request) => {
    expect(await subjects(...request)).toContain('3:bob')
  })

  test.each([
    ['{"username":"bob",}'],
    ["{'username':'bob'}"],
    [`/**/${bob}`, FORM],
    [`${bob}${bob}`],
    ['{"username":{"$eq":"bob"}}'],
    ['["bob","password"]'],
    [`{"a":${'['.repeat(300)}${']'.repeat(300)},"username":"bob"}`],
    ['username=bob'],
    ['<username>bob</username>', { 'content-type': 'application/xml' }],
    [Buffer.from(bob, 'utf16le')],
    [Buffer.from(bob, 'utf16le'), FORM],
    ['{"username":"+AGI-ob"}', { 'content-type': 'application/json; charset=utf-7' }],
    [bob, { ...JSON_TYPE, connection: 'content-type' }],
    [bob, zipped('gzip')],
    [bob, zipped('utf-8')],
    [gzipSync('username=bob'), zipped('gzip', FORM)],
    [gzipSync(bob + ' '.repeat(100_000)), zipped('gzip')],
    ['username=b%FFob', FORM],
    ['username=%u0062ob', FORM],
    ['username[a]=bob', FORM],
    [multipart(part('username', 'bob', '; filename=""')), MULTIPART],
    [multipart(part('x', 'bob', '; name="username"')), MULTIPART],
    [multipart(part('x', 'bob', '; filename="; name=username"')), MULTIPART],
    [multipart(part('username', 'Ym9i', '\r\nContent-Transfer-Encoding: base64')), MULTIPART],
    [multipart(part('x', `y\n--B\n${part('username', 'bob')}`)), MULTIPART],
    [multipart(part('username', 'bob')).slice(0, -8), MULTIPART],
    [multipart(part('x', 'y')) + multipart(part('username', 'bob')), MULTIPART],
    [multipart(part('username', 'bob')), { 'content-type': 'multipart/form-data; boundary=A; boundary=B' }],
    [bob + multipart(part('username', 'x')), MULTIPART],
  ])('%j with %j is charged to the counter that all unreadable bodies share', async (...request) => {
    expect((await read(policy, ...request)).charges).toMatchObject([{ subject: '?', owner: undefined, cost: 1 }])
  })

  test('so is a body over the size that is read', async () => {
    expect(await subjects(bob.padEnd(2 ** 20))).toEqual(['3:bob'])
    expect(await subjects(bob.padEnd(2 ** 20 + 1))).toEqual(['?'])
  })

  const three = `[${bob},${bob},${bob}]`
  test.each([
    ['too large', three.padEnd(2 ** 20 + 1)],
    ['too large, and begins with space', three.padStart(2 ** 20 + 1)],
    ['too large once inflated', gzipSync(three.padEnd(100_000)), zipped('gzip')],
    ['too large once unpacked from br', brotliCompressSync(three.padEnd(100_000)), zipped('br')],
    ['without its checksum', gzipSync(three).subarray(0, -8), zipped('gzip')],
    ['compressed under the type of a form', gzipSync(three), zipped('gzip', FORM)],
    ['compressed twice', gzipSync(gzipSync(three)), zipped('gzip, gzip')],
    ['in UTF-16', Buffer.from(`\ufeff${three}`, 'utf16le').swap16()],
    ['in UTF-7', `+AFs-${three.slice(1)}`, { 'content-type': 'application/json; charset=utf-7' }],
  ])('a batch that is %s is refused, since its calls cannot be counted', async (_, ...request) => {
    const { charges, denials } = await read(policy, ...request)
    expect([charges, denials]).toMatchObject([[], [{ isTooDear: true, fault: expect.any(String) }]])
  })

  test('one that can be seen but not read pays for each call', async () => {
    expect((await read(policy, `/**/${three}`)).charges).toMatchObject([{ cost: 3 }])
  })

  test('a body without the field is counted by its caller, and a number by its value', async () => {
    expect((await read(policy, '{"a":{"username":"bob"}}')).charges).toMatchObject([{ owner: 'ip:192.0.2.1' }])
    expect(await subjects('{"username":[10,1e1,10.0,"010"]}')).toEqual(['2:10'])
  })

  test('a batch is refused if it is dearer than the limit can hold, or names too many counters', async () => {
    const batch = (count, name) => JSON.stringify(Array.from({ length: count }, (_, i) => ({ username: name ?? i })))
    expect((await read(policy, batch(5, 'bob'))).charges).toMatchObject([{ cost: 5 }])
    expect((await read(policy, batch(6, 'bob'))).denials).toMatchObject([{ isTooDear: true }])
    expect((await read(policy, `${batch(6, 'bob')}//`)).denials).toMatchObject([{ isTooDear: true }])
    expect((await read(policy, batch(17))).denials).toEqual([{ name: 'l', shadow: false }])
  })
})

describe('when: body.PATH', () => {
  const policy = policyOf(`endpoints:
  - { match: /, when: { body.method: ping }, priority: critical }
  - { match: /, when: { body.method: call }, cost: 10 }
  - { match: /, when: { body.method: call, body.params.name: pay }, priority: critical, cost: 2 }
  - { match: /, when: { "body.rows[0]": "*" }, priority: bulk, cost: 5 }`)

  test.each([
    ['critical 1', '{"method":"ping"}'],
    ['critical 1', 'method=ping', FORM],
    ['critical 2', '{"params":{"name":"pay"},"method":"call"}'],
    ['critical 2', multipart(part('method', 'call'), part('params[name]', 'pay')), MULTIPART],
    ['bulk 5', '{"rows":[{}]}'],
    ['interactive 1', '{"rows":[]}'],
    ['interactive 1', '[]'],
    ['interactive 21', '[{"method":"ping"},{"method":"call"},{"method":"call"}]'],
    ['interactive 1', '{"method":"Ping"}'],
    ['interactive 1', '{"Method":"ping"}'],
    ['interactive 1', '{"method":["ping"]}'],
    ['interactive 1', '{"method":"ping","method":null}'],
    ['interactive 1', '{"method":"ping"}', { 'content-type': 'text/plain' }],
    ['interactive 1', '{}', JSON_TYPE, '/?method=ping'],
    ['interactive 10', '{"method":"ping"}', JSON_TYPE, '/?method=call'],
    ['interactive 10', '{"method":"call","method":"ping"}'],
    ['interactive 10', '{"method":"call","params":{"name":"pay"},"params":{}}'],
    ['interactive 10', 'method=call&params[name]=pay&params=x', FORM],
    ['bulk 10', '{"method":"ping"'],
  ])('%s for %j', async (outcome, ...request) => {
    const { priority, cost } = await read(policy, ...request)
    expect(`${priority} ${cost}`).toBe(outcome)
  })

  test('a `_method` in a body that is read leads to the rules of that method', async () => {
    const request = await read('limits: { l: { match: PUT /, per: body.id, rate: 1/h } }', '_method=PUT&id=7', FORM)
    expect([request.charges, request.withFormMethods(['PUT']).charges]).toMatchObject([[], [{ subject: '1:7' }]])
  })
})

describe('graphql.field', () => {
  const policy = policyOf(`endpoints:
  - { match: /, when: { graphql.field: [checkout, login] }, priority: critical }
  - { match: /, when: { graphql.field: report }, priority: bulk, cost: 50 }
limits: { logins: { match: /, when: { graphql.field: login }, rate: 5/h } }`)
  const outcomeOf = ({ priority, cost }) => `${priority} ${cost}`
  const checkout = 'mutation { checkout }'
  const two = 'mutation A { checkout } query B { report }'
  const persisted = (text) => ({ persistedQuery: { version: 1, sha256Hash: hash('sha256', text) } })

  test.each([
    ['critical 1', { query: 'mutation report { report: checkout(note: "report") { report } __typename } # report' }],
    ['critical 1', { query: checkout, operationName: null, id: null, extensions: persisted(checkout) }],
    ['critical 1', { query: 'mutation { checkout ...F } fragment F on M { checkout ...F }' }],
    ['critical 1', { query: two, operationName: 'A' }],
    ['critical 2', { query: 'mutation { a: checkout b: checkout }' }],
    ['interactive 1', { query: 'query checkout { checkout: products }' }],
    ['interactive 1', { query: '{ __typename }' }],
    ['interactive 2', { query: '{ checkout products }' }],
    ['bulk 50', { query: two, operationName: 'B' }],
    ['bulk 50', { query: '{ ...A } fragment A on Q { ... on Q { ...B } } fragment B on Q { checkout: report }' }],
    ['bulk 101', [{ query: checkout }, { query: '{ a: report b: report }' }]],
    ['bulk 50', { extensions: persisted(checkout), operationName: 'checkout' }],
    ['bulk 50', { query: checkout, extensions: persisted('{ report }') }],
    ['bulk 50', { query: checkout, documentId: 'r1' }],
    ['bulk 50', { query: 'mutation { checkout' }],
    ['bulk 50', { query: '{ checkout ...Missing }' }],
    ['bulk 50', { query: `{ checkout ${'{ a '.repeat(201)}${'}'.repeat(202)}` }],
    ['bulk 100', { query: two }],
    ['bulk 100', { query: two, OperationName: 'A' }],
  ])('%s for %j', async (outcome, body) => {
    expect(outcomeOf(await read(policy, JSON.stringify(body)))).toBe(outcome)
  })

  test('comes by GET, as application/graphql, in a form and in multipart operations', async () => {
    const get = (query) => enforce(policy).classify(`GET /?${new URLSearchParams(query)}`)
    const operations = part('operations', JSON.stringify({ query: checkout }))
    const requests = [
      get({ query: checkout, extensions: JSON.stringify(persisted(checkout)) }),
      await read(policy, checkout, { 'content-type': 'application/graphql' }),
      await read(policy, 'query=mutation+%7Bcheckout%7D', FORM),
      await read(policy, multipart(operations, part('map', '{}'), part('0', 'x', '; filename="a"')), MULTIPART),
    ]
    expect(requests.map(outcomeOf)).toEqual(Array(4).fill('critical 1'))
    expect([get({}), get({ id: 'r1' })].map(outcomeOf)).toEqual(['interactive 1', 'bulk 50'])
  })

  test('a second document in the query or the body earns nothing', async () => {
    const body = JSON.stringify({ query: checkout })
    expect(outcomeOf(await read(policy, body, JSON_TYPE, '/?query={report}'))).toBe('bulk 50')
    expect(outcomeOf(await read(policy, body.replace('{', '{"query":"{report}",')))).toBe('bulk 50')
  })

  test('an unreadable document pays each limit only what it might have owed that limit', async () => {
    expect((await read(policy, '{"id":"r1"}')).charges).toMatchObject([{ rule: { name: 'logins' }, cost: 1 }])
  })

  test('a document that cannot be seen is refused by the limits on its rate, and by no others', async () => {
    const padded = JSON.stringify({ query: checkout }).padEnd(2000)
    const rules = `server: { bodyReadSize: 1KB }
limits:
  logins: { match: /, when: { graphql.field: login }, rate: 5/h }
  paced: { rate: 5/s, algorithm: leaky-bucket }
  free: { rate: 5/h, cost: 0 }
  open: { concurrent: 1 }`
    const encoded = multipart(part('query', btoa(checkout), '\r\nContent-Transfer-Encoding: base64'))
    for (const request of [[padded], [Buffer.from(padded.trim(), 'utf16le')], [encoded, MULTIPART]]) {
      const { denials } = await read(policyOf(rules), ...request)
      expect(denials.map(({ name }) => name).sort()).toEqual(['logins', 'paced'])
    }
  })

  test('aliases are no way past a limit, even in a body that is not quite valid', async () => {
    const aliases = `mutation { ${Array.from({ length: 9 }, (_, i) => `a${i}:\nlogin`).join(' ')} }`
    const body = JSON.stringify({ query: aliases })
    for (const each of [body, JSON.stringify({ query: `${aliases} ?` }), `/**/${body.replaceAll('l', '\\u006C')}`])
      expect((await read(policy, each)).denials, each).toMatchObject([{ name: 'logins', isTooDear: true }])
  })
})
