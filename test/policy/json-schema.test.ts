import { readdirSync, readFileSync } from 'node:fs'
import { Ajv } from 'ajv'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { z } from 'zod'
import { policySchema } from '../../src/policy/schema/policy.ts'

const schema = {
  title: 'Spillway policy',
  ...z.toJSONSchema(policySchema, { io: 'input', target: 'draft-7', reused: 'ref' }),
  required: ['upstream'],
  patternProperties: { '^x-': { description: 'A place to keep anchors.' } },
}
const validate = new Ajv({ allowUnionTypes: true }).compile(schema)
const faultsOf = (text) => (validate(parse(text, { merge: true })) ? [] : validate.errors)

test('config/policy.schema.json is current (npm run schema writes it)', async () => {
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot('../../config/policy.schema.json')
})

test.each(['policy.yaml', ...readdirSync('config/examples').map((name) => `examples/${name}`)])(
  'it accepts %s',
  (name) => {
    expect(faultsOf(readFileSync(`config/${name}`, 'utf8'))).toEqual([])
  },
)

test('it accepts the examples of docs/policy.md', () => {
  for (const [, text] of readFileSync('docs/policy.md', 'utf8').matchAll(/```yaml\n(.*?)```/gs)) {
    expect(faultsOf(/^upstream:/m.test(text) ? text : `upstream: http://a\n${text}`), text).toEqual([])
  }
})

test.each([
  ['endpoints: [{ match: /a, priority: Critical, cost: 10k }]', true],
  ['shedding: { status: 429, shadow: "${SHADOW}" }', true],
  ['endpoints: [{ match: /a, priority: urgent }]', false],
  ['endpoints: [{ cost: 1 }]', false],
  ['tiers: { anonymous: { rat: 1/s } }', false],
  ['endponts: []', false],
])('%s: %s', (text, isValid) => {
  expect(faultsOf(`upstream: http://a\n${text}`).length === 0).toBe(isValid)
})
