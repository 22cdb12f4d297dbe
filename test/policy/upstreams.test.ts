import { expect, test } from 'vitest'
import { taxonomy } from '../../src/cli/commands/check-text.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { errorsFrom } from './harness.ts'

const upstreamOf = (text) => parsePolicy(`upstream: ${text}`, 'p.yaml', {}).defaultUpstream

test.each([
  ['unix:/run/app.sock', { urls: ['unix:/run/app.sock'] }],
  ['UNIX:///run/App.sock', { urls: ['unix:/run/App.sock'] }],
  ['http://unix:3000', { urls: ['http://unix:3000'] }],
  ['{ url: http://a, affinity: IP }', { affinity: { kind: 'ip' } }],
  ['{ url: http://a, affinity: cookie.connect.SID }', { affinity: { kind: 'cookie', name: 'connect.SID' } }],
  ['{ url: http://a, affinity: header.Mcp-Session-Id }', { affinity: { kind: 'header', name: 'mcp-session-id' } }],
])('upstream: %s', (text, expected) => {
  expect(upstreamOf(text)).toMatchObject(expected)
})

test.each([
  ['unix:app.sock', "the socket's absolute path"],
  ['unix://run/app.sock', "the socket's absolute path"],
  ['http://unix:/run/app.sock', 'as in unix:/run/app.sock'],
  [`unix:/${'a'.repeat(107)}`, 'at most 107 bytes'],
  ['{ url: unix:/a.sock, ca: ca.pem }', 'no effect on a Unix socket'],
  ['{ url: http://a, healthCheck: healthz }', 'a path such as /healthz'],
  ['{ url: http://a, healthCheck: /a b }', 'a path such as /healthz'],
  ['{ url: http://a, affinity: cookie }', 'caller, ip, cookie.NAME or header.NAME'],
  ['{ url: http://a, affinity: cookies.sid }', 'did you mean "cookie.sid"?'],
])('upstream: %s is refused', (text, reason) => {
  expect(errorsFrom(() => upstreamOf(text)).join()).toContain(reason)
})

test('`check` shows a health check and an affinity', () => {
  const text = 'upstream: { url: http://api:3000, healthCheck: /healthz, affinity: cookie.sid }'
  expect(taxonomy(parsePolicy(text, 'p.yaml', {}))).toMatch(
    /default +http:\/\/api:3000 +health check GET \/healthz; affinity by cookie sid/,
  )
})
