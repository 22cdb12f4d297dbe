import { spawn } from 'node:child_process'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePort } from '../../loadtest/harness/processes.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { parseProxyHeader } from '../../src/proxy/listener/proxy-protocol.ts'
import { makeCertificates } from '../support/certificates.ts'
import { folderWith, gatewayWith } from '../support/gateway.ts'
import { eventually, rawClient, send, upstreamWith } from '../support/gateway-http.ts'
import { http2Client } from '../support/http2.ts'
import { findProgram } from '../support/programs.mjs'

const REQUEST = 'GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.99\r\nConnection: close\r\n\r\n'
const HEADER = 'PROXY TCP4 198.51.100.7 203.0.113.1 5000 443\r\n'
const binary = (hex) => Buffer.from(`0d0a0d0a000d0a515549540a${hex.replaceAll(' ', '')}`, 'hex')
const ends = (remoteAddress) => ({ remoteAddress, remotePort: 5000, localPort: 443 })
const V6 = '20010db8000000000000000000000007'

const tellAddress = ({ headers }, outgoing) =>
  outgoing.end(`${headers['x-forwarded-for']} ${headers['x-forwarded-port']}`)

test.each(['http', 'https'])(
  "behind HAProxy's send-proxy and send-proxy-v2, %s clients are themselves",
  async (scheme) => {
    const files = scheme === 'https' ? makeCertificates() : undefined
    const policy = `upstream: ${(await upstreamWith(tellAddress)).url}
trustedProxies: [127.0.0.1/32]
server: { proxyProtocol: true${files ? ', tls: { cert: cert, key: key }' : ''} }`
    const { host } = new URL((await gatewayWith(policy, { files })).url)
    const ports = [await freePort(), await freePort()]
    // Only Linux has a second loopback address to connect from, so HAProxy is told who its client is.
    const listen = (port, option) =>
      `listen at${port}\n bind 127.0.0.1:${port}\n tcp-request connection set-src str(198.51.100.7)\n server gateway ${host} ${option}\n`
    const config = `defaults\n mode tcp\n${listen(ports[0], 'send-proxy')}${listen(ports[1], 'send-proxy-v2 proxy-v2-options crc32c')}`
    const haproxy = spawn(findProgram('haproxy'), ['-db', '-n', '20', '-f', join(folderWith({ config }), 'config')], {
      stdio: 'ignore',
    })
    onTestFinished(() => void haproxy.kill())

    for (const port of ports) {
      const url = `${scheme}://127.0.0.1:${port}`
      const headers = { 'x-forwarded-for': '192.0.2.99' }
      await eventually(async () => (await send(url, '/', { ca: files?.ca, headers })).text).toBe(`198.51.100.7 ${port}`)
      expect((await http2Client(url, { ca: files?.ca }).get('/', headers)).text).toBe(`198.51.100.7 ${port}`)
    }
  },
)

test('a header is believed once, from a trusted proxy, when the policy asks for it', async () => {
  const seen = []
  const plugin = async (app) => app.addHook('onRequest', async (request) => void seen.push(request.ip))
  const upstream = `upstream: ${(await upstreamWith(tellAddress)).url}\nlimits: { one: { per: ip, rate: 1/h } }`
  const policy = (trusted, isOn = true) =>
    `${upstream}\ntrustedProxies: [${trusted}]\nserver: { proxyProtocol: ${isOn}, headersTimeout: 300ms }`
  const { url, replacePolicy } = await gatewayWith(policy('127.0.0.1/32'), { plugins: [plugin] })
  const answerTo = async (text) => (await rawClient(url, text)).ended

  expect(await answerTo(HEADER + REQUEST)).toMatch(/\r\n198.51.100.7 443/)
  expect(await answerTo(HEADER + REQUEST)).toContain(' 429 ')
  expect(await answerTo(HEADER.replace('.7', '.8') + REQUEST)).toContain(' 200 ')
  expect(await answerTo(REQUEST)).toContain('192.0.2.99, 127.0.0.1')
  expect(seen).toEqual(['198.51.100.7', '198.51.100.7', '198.51.100.8', '192.0.2.99'])
  expect(await answerTo(HEADER + HEADER + REQUEST)).toContain(' 400 ')
  expect(await answerTo(`PROXY TCP4 nobody\r\n${REQUEST}`)).toBe('')
  expect(await answerTo('PROXY TCP4 198.')).toBe('')
  for (const other of [policy('192.0.2.0/24'), policy('127.0.0.1/32', false)]) {
    await replacePolicy(other)
    expect(await answerTo(HEADER + REQUEST)).toContain(' 400 ')
  }
  expect(() => parsePolicy(policy(''), 'policy.yaml', {})).toThrow(/believed only from trustedProxies/)
})

test.each([
  [Buffer.from(HEADER), ends('198.51.100.7')],
  [Buffer.from('PROXY TCP6 2001:DB8::7 ::1 5000 443\r\n'), ends('2001:db8::7')],
  [Buffer.from('PROXY UNKNOWN\r\n'), undefined],
  [binary('21 11 000c c6336407 cb007101 1388 01bb'), ends('198.51.100.7')],
  [binary('21 11 0010 c6336407 cb007101 1388 01bb 04 0001 00'), ends('198.51.100.7')],
  [binary(`21 21 0024 ${V6} ${V6} 1388 01bb`), ends('2001:db8::7')],
  [binary(`21 21 0024 00000000000000000000ffffc6336407 ${V6} 1388 01bb`), ends('198.51.100.7')],
  [binary('20 11 000c c6336407 cb007101 1388 01bb'), undefined],
  [binary('21 00 0000'), undefined],
])('header %# is read once all of it has come, and nothing after it', (header, expected) => {
  for (let length = 1; length < header.length; length++)
    expect(parseProxyHeader(header.subarray(0, length))).toBeUndefined()
  expect(parseProxyHeader(Buffer.concat([header, Buffer.from(REQUEST)]))).toEqual({
    length: header.length,
    ends: expected,
  })
})

test.each([
  Buffer.from(HEADER.replace('\r', '')),
  Buffer.from(HEADER.replace('.7', '.700')),
  Buffer.from(HEADER.replace('443', '65536')),
  Buffer.from(`PROXY UNKNOWN ${'x'.repeat(100)}`),
  binary('31 11 000c'),
  binary('21 11 0004 c6336407'),
])('bad header %# is refused', (header) => {
  expect(parseProxyHeader(header).isMalformed).toBe(true)
})
