import { once } from 'node:events'
import { createServer } from 'node:net'
import { gzipSync } from 'node:zlib'
import { expect, onTestFinished, test } from 'vitest'
import { spawnCli } from '../support/gateway-process.ts'
import { commonLine, fileWith, jsonLine, policyText, times } from './support.ts'

function run(args: string[], input: string | Buffer = '') {
  const { child, finished } = spawnCli(args)
  child.stdin.end(input)
  return finished
}

test('init, then check --openapi against a document that has grown', async () => {
  const document = (paths) => fileWith(JSON.stringify({ swagger: '2.0', basePath: '/v1', paths }))
  const init = await run(['init', '--upstream', 'http://shop.test:81/', '--openapi', document({ '/a': { get: {} } })])
  expect(init.stdout).toContain('upstream: "http://shop.test:81"')
  const grown = document({ '/a': { get: {} }, '/b/{id}': { post: {} } })
  const check = await run(['check', fileWith(init.stdout), '--openapi', grown])
  expect(check).toMatchObject({ status: 0, stdout: expect.stringMatching(/\(1\).*\n {2}POST \/v1\/b\/\{id\}\n$/) })
})

test('init ends quietly when its reader has left', async () => {
  const { child, finished } = spawnCli(['init'])
  child.stdout.destroy()
  expect(await finished).toMatchObject({ status: 0, stderr: '' })
})

test('explain prints no key, wherever it stands and whatever goes wrong', async () => {
  const policy = fileWith(
    policyText(`
callers: [{ apiKey: { header: x-api-key, keys: [{ id: acme, key: SECRÉT }] } }]
limits: { each: { per: [header.x-api-key, query.key], rate: 5/s } }`),
  )
  const explain = (...args) => run(['explain', policy, 'get', '/SECRÉT?key=SECRÉT', ...args])
  const [text, json, faulty] = await Promise.all([
    explain('-H', 'X-API-Key:  SECRÉT'),
    explain('-H', 'x-api-key: SECRÉT-2', '--ip', '2001:db8::1', '--json'),
    explain('-H', 'x-api-key SECRÉT'),
  ])
  expect(text.stdout).toMatch(new RegExp(`^caller +apiKey:acme +${policy}:2\n`))
  expect(JSON.parse(json.stdout).caller.id).toBe('ip:2001:db8::/64')
  expect(faulty).toMatchObject({ status: 2, stderr: expect.stringContaining("header 1 must read 'name: value'") })
  expect(JSON.stringify([text, json, faulty])).not.toMatch(/SECR/i)
})

test('replay reads gzip from standard input, connects to nothing, and keeps callers as text', async () => {
  let connections = 0
  const server = createServer((socket) => {
    connections++
    socket.destroy()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const here = `127.0.0.1:${server.address().port}`
  const policy = fileWith(`upstream: http://${here}
redis: redis://${here}
callers: [{ header: { from: [192.0.2.1], id: x-user } }]
tiers: { anonymous: { rate: 2/min } }
limits: { trial: { rate: 1/min, shadow: true } }`)
  const user = 'eve\x1b[2J\n\u009b\u202e'
  const log = gzipSync([...times(5, jsonLine({ 'x-user': user })), 'noise', commonLine({ second: 130 })].join('\n'))
  const [text, json] = await Promise.all([
    run(['replay', policy, '-', '--against', fileWith(policyText(''))], log),
    run(['replay', policy, '-', '--json'], log),
  ])
  expect(text.stdout).toMatch(/^header:eve\\u001b\[2J\\u000a\\u009b\\u202e +anonymous +3 +1 +trial, anonymous$/m)
  expect(text.stdout).toMatch(/^trial \(shadow\) +5 +6 +1 /m)
  expect(text.stdout).toContain('6 requests from 2025-03-04T10:00:00Z to 2025-03-04T10:02:10Z.')
  expect(text.stdout).toContain('line 6: not in a known format')
  expect(text.stdout).toContain('3 requests newly refused, from 1 caller:')
  expect(JSON.parse(json.stdout).callers.top[0].caller).toBe(`header:${user}`)
  expect(`${text.stdout}${json.stdout}`.replaceAll('\n', '')).not.toMatch(/\p{C}/u)
  expect(connections).toBe(0)
})

test.each([
  [['init', '--upstream', 'shop:80/api'], 2, '--upstream takes a scheme'],
  [['init', '--openapi', 'gone.json'], 1, 'gone.json: cannot read the OpenAPI document: no such file'],
  [['explain', 'config/policy.yaml', '/search', 'GET'], 2, 'Give an HTTP method'],
  [['explain', 'config/policy.yaml', 'GET', 'search'], 1, 'not a path'],
  [['replay', 'config/policy.yaml', 'gone.log'], 1, 'gone.log: cannot read the log: no such file'],
])('%j exits %i and says why', async (args, status, message) => {
  expect(await run(args)).toEqual({ status, stdout: '', stderr: expect.stringContaining(message) })
})
