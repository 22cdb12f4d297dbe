import { generateKeyPairSync } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { beforeAll, expect, test } from 'vitest'
import { parsePolicy } from '../../src/policy/load.ts'
import { makeCertificates } from '../support/certificates.ts'
import { folderWith, UPSTREAM } from './harness.ts'

const page = readFileSync('docs/policy.md', 'utf8')
const examples = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => [text.split('\n')[0], text])
let files

beforeAll(() => {
  const { ca, cert, key } = makeCertificates()
  const jwk = generateKeyPairSync('ed25519').publicKey.export({ format: 'jwk' })
  files = { 'ca.pem': ca, 'cert.pem': cert, 'key.pem': key, 'jwks.json': JSON.stringify({ keys: [jwk] }) }
})

test.each(examples)('the example that starts %j loads with no warning', (_, text) => {
  const env = Object.fromEntries([...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, name]))
  const whole = /^upstream:/m.test(text) ? text : UPSTREAM + text
  expect(parsePolicy(whole, folderWith(files)('policy.yaml'), env).warnings).toEqual([])
})

test('the page names every key of the schema', () => {
  const keys = new Set()
  JSON.parse(readFileSync('config/policy.schema.json', 'utf8'), (key, value) => {
    if (key === 'properties' && !value.reserve) for (const name of Object.keys(value)) keys.add(name)
    return value
  })
  expect(keys.size).toBeGreaterThan(50)
  expect([...keys].filter((key) => !new RegExp(`[\`.]${key}[\`.:]`).test(page))).toEqual([])
})
