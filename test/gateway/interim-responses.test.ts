import fc from 'fast-check'
import { Client } from 'undici'
import { expect, onTestFinished, test } from 'vitest'
import { InterimResponses } from '../../src/proxy/workarounds/interim-responses.ts'
import { gatewayWith } from '../support/gateway.ts'
import { rawUpstream, send } from '../support/gateway-http.ts'

const CONTINUE = 'HTTP/1.1 100 Continue\r\n\r\n'
const HINTS = 'HTTP/1.1 103 Early Hints\r\nLink: </100>\r\n\r\n'
/** Its body looks like an interim response, and must pass unchanged. */
const FINAL = `HTTP/1.1 200 OK\r\nContent-Length: ${CONTINUE.length}\r\n\r\n${CONTINUE}`

test.each([
  ['one', CONTINUE],
  ['several, among others', CONTINUE + HINTS + CONTINUE],
  ['one with headers', 'HTTP/1.1 100 Continue\r\nServer: old\r\n\r\n'],
])('an unasked 100 Continue is skipped, call after call on one connection: %s', async (_, interim) => {
  const upstream = await rawUpstream((socket, text) => text.endsWith('hi') && socket.write(interim + FINAL))
  const { url } = await gatewayWith(`upstream: ${upstream.url}`)
  const post = () => send(url, '/', { method: 'POST', body: 'hi' })
  expect([await post(), await post()]).toMatchObject(Array(2).fill({ status: 200, text: CONTINUE }))
  expect(upstream.sockets).toHaveLength(1)
})

test('however the bytes are split, only the statuses of the 100s change', () => {
  const heads = fc.array(fc.constantFrom(CONTINUE, HINTS, '\r\n', 'HTTP/1.1 110 X\r\n\r\n'), { maxLength: 4 })
  const property = fc.property(heads, fc.integer({ min: 1, max: 40 }), (interim, size) => {
    const bytes = Buffer.from(interim.join('') + FINAL)
    const responses = new InterimResponses()
    responses.expectResponse()
    for (let start = 0; start < bytes.length; start += size) responses.scan(bytes.subarray(start, start + size))
    expect(bytes.toString()).toBe(interim.join('').replaceAll(' 100 ', ' 102 ') + FINAL)
  })
  fc.assert(property, { seed: 1 })
})

test('undici still fails on a 100 by itself; once it does not, InterimResponses can go', async () => {
  const client = new Client((await rawUpstream((socket) => socket.write(CONTINUE + FINAL))).url)
  onTestFinished(() => client.destroy())
  await expect(client.request({ method: 'GET', path: '/' })).rejects.toThrow('bad response')
})
