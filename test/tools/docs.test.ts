import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { loadPolicy, parsePolicy } from '../../src/policy/load.ts'

const page = readFileSync('docs/priorities.md', 'utf8')

test("the sample shop's taxonomy is that of its policy", () => {
  const rows = [...page.matchAll(/^\| `([A-Z ]*\/.*?)` \| `?(\w+)`? \| (\d*)/gm)].map((row) => row.slice(1))
  const endpoints = loadPolicy('config/policy.yaml', {}).endpoints
  expect(rows).toEqual(
    endpoints.map(({ name, exempt, priority, cost }) => (exempt ? [name, 'exempt', ''] : [name, priority, `${cost}`])),
  )
})

test("the inner gateway's policy is valid", () => {
  const policy = parsePolicy(/```yaml\n(.*?)```/s.exec(page)[1], 'policy.yaml', { SHOP_KEY: 'key' })
  expect(policy.tiers.get('internal').trustPriority).toBe(true)
})
