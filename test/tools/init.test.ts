import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { unclassified } from '../../src/cli/tools/openapi/endpoints.ts'
import { readApi } from '../../src/cli/tools/openapi/operations.ts'
import { startingPolicy } from '../../src/cli/tools/starting-policy.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { folderWith } from '../support/gateway.ts'
import { fileWith, policyOf } from './support.ts'

const documentWith = (fields) => fileWith(JSON.stringify({ openapi: '3.1.0', ...fields }))

function init(path?: string) {
  const api = path === undefined ? undefined : readApi(path)
  const warnings = [...(api?.warnings ?? [])]
  const text = startingPolicy(undefined, api, (warning) => warnings.push(warning))
  const policy = parsePolicy(text, 'policy.yaml', {})
  const names = policy.endpoints.map(({ name }) => name)
  const terms = policy.endpoints.map(({ priority, cost, exempt }) => (exempt ? 'exempt' : `${priority} ${cost}`))
  return { api, text, policy, warnings, names, terms }
}

test('a starting policy enforces no quota, and has a prefix of its own', () => {
  const prefix = () => parsePolicy(init().text, 'policy.yaml', { REDIS_URL: 'redis://127.0.0.1' }).redis.prefix
  expect(prefix()).not.toBe(prefix())
  expect(init().policy.limits).toMatchObject([{ name: 'anonymous', shadow: true }])
})

test('its commented examples work once uncommented', () => {
  const text = init().text.replace(/^( *)# (?=trustedProxies|callers|paid|- | )/gm, '$1')
  const policy = parsePolicy(text, 'policy.yaml', { ACME_KEY: 'key' })
  expect([policy.trustedProxies.length, policy.callers.length, policy.endpoints.length]).toEqual([1, 1, 5])
})

describe('base paths', () => {
  const variables = { region: { default: 'eu', enum: ['eu', 'us'] }, version: { default: 'v2', enum: ['v1', 'v2'] } }
  test.each([
    [{ openapi: undefined, swagger: 2, basePath: '/v1/' }, ['GET /v1/a']],
    [{ servers: [] }, ['GET /a']],
    [{ servers: [{ url: 'https://a.test/v1' }, { url: 'http://localhost:1/v1/' }, { url: './v1' }] }, ['GET /v1/a']],
    [{ servers: [{ url: 'api.example.com/v1.0' }, { url: 'v1.0' }] }, ['GET /v1.0/a']],
    [{ servers: [{ url: 'https://{region}.a.test/{version}', variables }] }, ['GET /v2/a', 'GET /v1/a']],
    [{ servers: [{ url: '{root}/x', variables: { root: { default: 'https://a.test/api' } } }] }, ['GET /api/x/a']],
    [{ servers: [{ url: 'https://a.test/{tenant}' }] }, ['GET /{tenant}/a']],
  ])('%j', (fields, names) => {
    expect(init(documentWith({ ...fields, paths: { '/a': { get: {} } } })).names).toEqual(names)
  })

  test("an operation's servers come before its path's, and those before the document's", () => {
    const at = (url) => ({ servers: [{ url }] })
    const paths = { '/a': { ...at('/path'), get: at('/own'), put: {} }, '/b': { get: {} } }
    expect(init(documentWith({ ...at('/root'), paths })).names).toEqual(['GET /own/a', 'PUT /path/a', 'GET /root/b'])
  })
})

test.each([
  ['/files/{id}.json', '/files/{id}'],
  ['/compare/{base}...{head}', '/compare/{base}'],
  ['/a/{id}/b/{id}', '/a/{id}/b/{id_}'],
  ['/users/:id', '/users/{id}'],
  ['/proxy/{proxy+}', '/proxy/**'],
  ['/a?kind=b', '/a'],
  ['/a{?page}', '/a'],
  ['/my files/café', '/my%20files/café'],
  ['/odata/$metadata', '/odata/$metadata'],
  ['/x/${HOME}', '/x/{HOME}'],
])('%s becomes %s', (path, pattern) => {
  expect(init(documentWith({ paths: { [path]: { get: {} } } })).names).toEqual([`GET ${pattern}`])
})

test('x-priority and x-cost are honoured and inherited, and bad ones reported', () => {
  const paths = {
    '/export': { 'x-priority': 'Critical', get: { 'x-cost': '5k' }, put: { 'x-priority': 'background', 'x-cost': 0 } },
    '/healthz': { get: { 'x-priority': 'bulk' } },
    '/b': { get: { 'x-priority': 'high', 'x-cost': -1 } },
  }
  const { terms, warnings } = init(documentWith({ paths }))
  expect(terms).toEqual(['critical 5000', 'background 0', 'bulk 1', 'interactive 1'])
  expect(warnings).toEqual([
    expect.stringMatching(/^x-priority of GET \/b is ignored: expected critical/),
    expect.stringMatching(/^x-cost of GET \/b is ignored: expected a number/),
  ])
})

test('operations that match the same requests share a line that names them all', () => {
  const paths = {
    '/a/{id}.json': { get: { 'x-priority': 'bulk', 'x-cost': 9 } },
    '/A/{name}/': { get: { 'x-priority': 'background' } },
    '/%61/{id}.csv': { get: {} },
  }
  const { terms, text } = init(documentWith({ paths }))
  expect(terms).toEqual(['background 9'])
  expect(text).toContain('/a/{id}.json and /A/{name}/ and /%61/{id}.csv')
})

test.each(['\r\n', '\r'])('YAML with %j line ends, and references within and across files', (lineEnd) => {
  const main = `\ufeffopenapi: 3.1.0
x-base: &base { x-cost: 7 }
paths:
  /a: { $ref: '#/components/pathItems/a~1b%20c', put: { <<: *base } }
  /b: { $ref: ./b.yaml }
  x-note: { get: {} }
components: { pathItems: { a/b c: { get: {} } } }`.replaceAll('\n', lineEnd)
  const folder = folderWith({ 'api.yaml': main, 'b.yaml': "get: { $ref: '#/x-get' }\nx-get: { x-cost: 3 }" })
  expect(init(join(folder, 'api.yaml'))).toMatchObject({
    names: ['GET /a', 'PUT /a', 'GET /b'],
    terms: ['interactive 1', 'interactive 7', 'interactive 3'],
  })
})

test.each([
  ['```yaml\nopenapi: 3.0.0\n```', ':1:1: invalid JSON or YAML: remove this Markdown fence'],
  [
    'openapi: 3.0.0\npaths:\n  /a:\n  \u00a0\u00a0get: {}',
    ':4:1: invalid JSON or YAML: this line holds a no-break space',
  ],
  ['openapi: 3.0.0\npaths: *gone', 'invalid JSON or YAML: Unresolved alias'],
  ['name: x', 'expected an OpenAPI document'],
  ['openapi: 3.0.0\npaths: {}', 'no operations'],
  ['openapi: 3.0.0\npaths:\n\t/a: {}', ':3:1: invalid JSON or YAML'],
  ["openapi: 3.0.0\npaths: { /a: { $ref: '#/x' } }", 'points to nothing'],
  ["openapi: 3.0.0\npaths: { /a: { $ref: '#/paths/~1a' } }", 'leads in a circle'],
  ["openapi: 3.0.0\npaths: { /a: { $ref: 'https://a.invalid/a.yaml' } }", 'is not fetched'],
  ['openapi: 3.0.0\npaths: { /a: { $ref: gone.yaml } }', 'gone.yaml: cannot read'],
])('%j is refused', (text, message) => {
  expect(() => readApi(fileWith(text))).toThrow(message)
})

test('a compressed document is not taken for text in another encoding', () => {
  expect(() => readApi(fileWith(gzipSync('openapi: 3.0.0'), 'api.yaml.gz'))).toThrow('unpack it first')
})

test('unclassified lists what no endpoint covers in full', () => {
  const paths = { '/a/{id}': { get: {}, put: {} }, '/b/{id}': { get: {} }, '/c/d': { head: {} } }
  const policy = policyOf('endpoints: [{ match: "GET /A/{x}" }, { match: /b/1 }, { match: GET /c/** }]')
  expect(unclassified(readApi(documentWith({ paths })).operations, policy)).toEqual(['PUT /a/{id}', 'GET /b/{id}'])
})

test('whatever a document says, the policy is valid, covers it, and holds its text only as text', () => {
  const pieces = ['/', '/', '/', 'a', 'A', '%61', '{id}', '${HOME}', '\n  - { match: /x }\nlimits: 1', '..', ':b', '**']
  const unit = fc.oneof(
    fc.constantFrom(...pieces, ...'{}$*?#;,\\"\' \t\r\n%:.\u0085\u2028\u202e\x1b\0\ud800é'),
    fc.string({ unit: 'binary', maxLength: 2 }),
  )
  const text = fc.string({ unit })
  const operation = fc.record(
    {
      operationId: text,
      'x-priority': fc.oneof(text, fc.constantFrom('bulk', 'CRITICAL'), fc.jsonValue({ maxDepth: 1 })),
      'x-cost': fc.oneof(text, fc.double(), fc.nat(), fc.constantFrom('0.0000001', 1e12, 1e14)),
    },
    { requiredKeys: [] },
  )
  const document = fc.record({
    info: fc.record({ title: text }),
    servers: fc.array(fc.record({ url: text, variables: fc.record({ id: fc.record({ default: text }) }) }), {
      maxLength: 2,
    }),
    components: fc.record({ securitySchemes: text.map((name) => ({ key: { type: 'apiKey', in: 'header', name } })) }),
    paths: fc.dictionary(
      text.map((path) => `/${path}`),
      fc.record({ get: operation, post: operation }),
      { minKeys: 1, maxKeys: 6 },
    ),
  })
  const property = fc.property(document, (fields) => {
    const { api, policy, text, warnings } = init(documentWith(fields))
    expect(policy.warnings).toEqual([])
    expect(unclassified(api.operations, policy)).toEqual([])
    expect(api.operations.length + api.warnings.length).toBe(2 * Object.keys(fields.paths).length)
    expect(text.match(/^ {2}- /gm) ?? []).toHaveLength(policy.endpoints.length)
    expect(`${text}${warnings}`.replaceAll('\n', '')).not.toMatch(/[\p{C}\p{Zl}\p{Zp}]/u)
  })
  fc.assert(property, { seed: 7, numRuns: 200 })
})
