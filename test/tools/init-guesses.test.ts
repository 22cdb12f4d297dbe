import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { OpenApiDocument } from '../../src/cli/tools/openapi/document.ts'
import { proposeEndpoints } from '../../src/cli/tools/openapi/endpoints.ts'
import { readApi } from '../../src/cli/tools/openapi/operations.ts'
import { fileWith } from './support.ts'

const object = (...names) => ({ type: 'object', properties: Object.fromEntries(names.map((name) => [name, {}])) })
const json = (schema) => ({ content: { 'application/json': { schema } } })
const ref = (name) => ({ $ref: `#/components/schemas/${name}` })
const takes = (...names) => ({ requestBody: json({ allOf: [object(...names)] }) })
const gives = (schema, status = 200) => ({ responses: { [status]: json(schema), default: json(ref('Page')) } })
const givesType = (type) => ({ responses: { 200: { content: { [type]: {} } } } })
const asks = (...names) => ({ parameters: names.map((name) => ({ name, in: 'query' })) })
const ARRAY = { type: 'array' }
const OPEN = { security: [] }
const PAYMENT = gives(ref('Payment'))
const PAGE = gives(ref('Page'))

const COMMON = {
  openapi: '3.1.0',
  servers: [{ url: 'https://api.example.com/v1' }],
  security: [{ bearer: [] }],
  components: {
    securitySchemes: { oauth: { type: 'oauth2', flows: { password: { tokenUrl: 'https://example.com/v1/grants' } } } },
    parameters: { size: { name: 'pageSize', in: 'query' } },
    schemas: {
      Payment: { properties: { id: {}, amount: {}, items: ARRAY } },
      Page: { properties: { data: { anyOf: [ARRAY, { type: 'null' }] }, has_more: {} } },
      Circle: { allOf: [ref('Circle'), ref('Circle')] },
    },
  },
}

function guesses(paths, common = COMMON) {
  const { operations } = readApi(fileWith(JSON.stringify({ ...common, paths })))
  return proposeEndpoints(operations, () => {}).map(({ priority, cost, exempt }) =>
    exempt ? 'exempt' : `${priority} ${cost}`,
  )
}

const CASES = {
  exempt: [['get /healthz'], ['get /actuator/health/readiness']],
  'critical 1': [
    ['post /grants'],
    ['post /users/login'],
    ['post /oauth/token', OPEN],
    ['post /connect/token', takes('grant_type')],
    ['post /sessions', { ...takes('email', 'password'), security: [{ bearer: [] }, {}] }],
    ['post /cart/checkout'],
    ['post /payment_intents', PAYMENT],
    ['post /payment_intents/{id}/confirm', PAYMENT],
    ['post /payments/{id}:capture', PAYMENT],
    ['post /invoices/{id}/pay'],
    ['post /checkout/sessions', takes('line_items')],
    ['post /store/order', takes('petId', 'quantity')],
    ['post /shop.Billing/CreatePayment', takes('amountCents')],
    ['post /payments.create'],
    ['post /events/{id}/orders', PAYMENT],
  ],
  'bulk 50': [
    ['post /batches'],
    ['post /orders/bulkExport'],
    ['get /users/export', gives(ARRAY)],
    ['delete /messages/bulk'],
    ['post /reporting/report_runs'],
    ['post /reports/sales', takes('start_date')],
    ['get /reports/sales', { ...asks('start_date'), ...gives(ARRAY) }],
    ['get /shops/{id}/report', givesType('text/csv')],
    ['post /reports', gives(object('id'), 202)],
  ],
  'interactive 20': [
    ['post /chat/completions', { ...takes('model', 'messages'), ...gives(object('choices')) }],
    ['post /threads/{id}/runs', takes('model', 'stream')],
    ['post /ask', givesType('text/event-stream')],
    ['get /charges/search', PAGE],
    ['get /search/code'],
    ['get /places', { parameters: [{ name: 'q', in: 'query', required: true }] }],
  ],
  'background 1': [['get /recommendations'], ['post /analytics/events']],
  'interactive 5': [
    ['get /charges', { operationId: 'GetCharges', ...asks('limit', 'starting_after') }],
    ['get /models', PAGE],
    ['get /tags', gives(ARRAY)],
    ['get /articles', gives({ properties: { articles: ARRAY, articlesCount: {} } })],
    ['get /shelves', { parameters: [{ $ref: '#/components/parameters/size' }] }],
    ['post /orders', { ...takes('page'), ...gives({ properties: { orders: ARRAY, total: {} } }) }],
    ['post /users.list', { ...takes('cursor'), ...PAGE }],
    ['get /pets', { operationId: 'listPets' }],
    ['get /batches', PAGE],
    ['get /reporting/report_types', PAGE],
    ['get /usage/file_search_calls', PAGE],
  ],
  'interactive 1': [
    ['post /things'],
    ['post /shops/{id}/export/orders', PAYMENT],
    ['post /estimate/order', PAYMENT],
    ['post /orders', { operationId: 'validateOrder', ...PAYMENT }],
    ['post /dry-run/payments', PAYMENT],
    ['post /audit/login'],
    ['get /patients/{id}/health'],
    ['get /orders/latest', PAYMENT],
    ['post /test_helpers/payments', PAYMENT],
    ['post /terminal/readers/{id}/present_payment_method', PAYMENT],
    ['post /payment_methods', takes('card')],
    ['post /charges/{id}', PAYMENT],
    ['post /charges/{id}/refund', PAYMENT],
    ['post /emails/{id}/confirm'],
    ['post /repos/{id}/checkout'],
    ['post /playlists/{id}/order'],
    ['post /order', takes('positions')],
    ['post /orders', { ...asks('offset'), ...gives(object('hits', 'total')) }],
    ['post /orders', { ...takes('status'), ...gives({ properties: { data: ARRAY, total: {} } }) }],
    ['post /realtime/sessions', { ...takes('prompt', 'temperature'), ...gives(object('id')) }],
    ['post /reports/spam'],
    ['post /reports/abuse', { ...takes('reason'), ...gives(object('id'), 202) }],
    ['post /responses/input_tokens', { ...takes('model', 'input'), ...gives(object('input_tokens')) }],
    ['post /tokens', { ...OPEN, ...takes('card') }],
    ['post /tokens', takes('name', 'password')],
    ['post /users', { ...OPEN, ...takes('email', 'password') }],
    ['post /users/{id}/login'],
    ['post /billing_portal/sessions'],
    ['post /assistants', { ...takes('model', 'name'), ...gives(object('id')) }],
    ['get /events', givesType('text/event-stream')],
    ['get /responses/{id}', asks('starting_after')],
    ['get /batches/{id}'],
    ['get /exports/{id}.json', { operationId: 'export_read' }],
    ['post /batches/{id}/cancel'],
    ['delete /repo/import'],
    ['put /export_settings'],
    ['post /posts/{id}/report', takes('reason')],
    ['get /circle', gives(ref('Circle'))],
    ['get /missing', gives(ref('Missing'))],
  ],
}

test.each(Object.entries(CASES))('what is proposed as %s', (terms, cases) => {
  const wrong = cases.flatMap(([name, operation = {}]) => {
    const [method, path] = name.split(' ')
    const [guess] = guesses({ [path]: { [method]: operation } })
    return guess === terms ? [] : `${name} is ${guess}`
  })
  expect(wrong).toEqual([])
})

test("OpenAPI 2's parameters, schemas and security are read too", () => {
  const paths = {
    '/session': { post: { parameters: [{ name: 'password', in: 'formData' }] } },
    '/people/{id}/orders': { post: { parameters: [{ in: 'body', schema: object('total') }] } },
    '/pets': { get: { responses: { 200: { schema: ARRAY } } } },
    '/toys': { ...asks('page'), get: {} },
    '/grants': { post: {} },
  }
  const common = { swagger: '2.0', securityDefinitions: { oauth: { type: 'oauth2', tokenUrl: 'grants' } } }
  expect(guesses(paths, common)).toEqual(['critical 1', 'critical 1', 'interactive 5', 'interactive 5', 'critical 1'])
})

test('an operation is not made critical by another that shares its pattern', () => {
  const paths = { '/payments/{id}:capture': { post: PAYMENT }, '/payments/{id}:annotate': { post: PAYMENT } }
  expect(guesses(paths)).toEqual(['interactive 1'])
})

test('a base path such as /sandbox keeps only its own lines from being critical', () => {
  const servers = [{ url: 'https://example.com/v1' }, { url: 'https://example.com/sandbox/v1' }, { url: '/{test}' }]
  const paths = { '/payments': { post: PAYMENT }, '/login': { post: {} } }
  const each = ['critical 1', 'interactive 1', 'critical 1']
  expect(guesses(paths, { ...COMMON, servers })).toEqual([...each, ...each])
})

test('a broken file is read once, however often it is referred to', () => {
  const [main, broken] = [fileWith('openapi: 3.1.0'), fileWith('a: [')]
  const document = new OpenApiDocument(main)
  const follow = () => document.resolve({ $ref: `${broken}#/a` }, main)
  expect(follow).toThrow('invalid JSON or YAML')
  writeFileSync(broken, 'a: {}')
  expect(follow).toThrow('invalid JSON or YAML')
})
