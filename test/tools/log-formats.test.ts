import { describe, expect, test } from 'vitest'
import { parseCommonLine } from '../../src/cli/tools/replay/common-format.ts'
import { parseJsonLine } from '../../src/cli/tools/replay/json-format.ts'
import { parseTime } from '../../src/cli/tools/replay/time.ts'
import { START_MS } from './support.ts'

const REST = '[04/Mar/2025:11:00:00 +0100] "GET /a?b=1 HTTP/1.1" 200 12'
const REQUEST = { method: 'GET', target: '/a?b=1', peer: '192.0.2.1', unixMs: START_MS, status: 200 }

describe('common and combined lines', () => {
  test.each([
    ['common', `192.0.2.1 - - ${REST}`, { user: undefined, isPrecise: false }],
    ['IPv6', `2001:db8:1::1 - - ${REST}`, { peer: '2001:db8:1::1', headers: { host: undefined } }],
    ['a port', `192.0.2.1:5000 - - ${REST}`, {}],
    ['a user with a space', `192.0.2.1 - Ann Lee ${REST}`, { user: 'Ann Lee' }],
    ['a user with brackets', `192.0.2.1 - ci [bot] [2 ${REST}`, { user: 'ci [bot] [2' }],
    ['combined', `192.0.2.1 - - ${REST} "-" "a \\"b\\""`, { headers: { referer: undefined, 'user-agent': 'a "b"' } }],
    ['nginx main', `192.0.2.1 - - ${REST} "-" "-" "198.51.100.7"`, { headers: { 'x-forwarded-for': '198.51.100.7' } }],
    ['vhost_combined', `shop.test:443 192.0.2.1 - - ${REST} "-" "-"`, { headers: { host: 'shop.test:443' } }],
    ['escaped bytes', `192.0.2.1 - - ${REST.replace('/a', '/\\xC3\\xA9')}`, { target: '/\xc3\xa9?b=1' }],
  ])('%s', (_, line, expected) => {
    expect(parseCommonLine(line)).toMatchObject({ ...REQUEST, ...expected })
  })

  test.each([
    ['192.0.2.1 - - [04/Mar/2025:10:00:00 +0000] "-" 408 0', 'no method and path'],
    ['192.0.2.1 - - [04/Mar/2025:10:00:00 +0000] "\\x16\\x03\\x01" 400 0', 'no method and path'],
    ['192.0.2.1 - - [04/Foo/2025:10:00:00 +0000] "GET / HTTP/1.1" 200 0', 'no time that can be read'],
    ['192.0.2.1 - - [04/Mar/2025:10:00:00 +0000] "GET / HT', 'not in a known format'],
  ])('%s is unreadable', (line, reason) => {
    expect(parseCommonLine(line)).toBe(reason)
  })
})

describe('JSON lines give the arrival time, the duration and the headers', () => {
  const endSeconds = START_MS / 1000 + 0.25
  test.each(
    Object.entries({
      nginx: {
        time_local: '04/Mar/2025:10:00:00 +0000',
        msec: String(endSeconds),
        remote_addr: '192.0.2.1',
        request_method: 'GET',
        uri: '/a',
        args: 'b=1',
        status: '200',
        request_time: '0.250',
        http_x_api_key: 'k',
        http_authorization: '',
        sent_http_x_used: '7',
      },
      Caddy: {
        ts: endSeconds,
        request: {
          remote_ip: '192.0.2.1',
          method: 'GET',
          uri: '/a?b=1',
          headers: { 'X-Api-Key': ['k'], Authorization: ['REDACTED'] },
        },
        duration: 0.25,
        status: 200,
        resp_headers: { 'X-Used': ['7'] },
      },
      Envoy: {
        start_time: '2025-03-04T10:00:00.000Z',
        method: 'GET',
        path: '/a?b=1',
        response_code: 200,
        duration: 250,
        downstream_remote_address: '192.0.2.1:5000',
        'x-api-key': 'k',
        authorization: null,
        response_headers: { 'x-used': '7' },
      },
      Traefik: {
        ClientAddr: '192.0.2.1:5000',
        ClientUsername: '-',
        DownstreamStatus: 200,
        Duration: 250_000_000,
        RequestMethod: 'GET',
        RequestPath: '/a?b=1',
        StartUTC: '2025-03-04T10:00:00.000000123Z',
        'downstream_X-Used': '7',
        'request_X-Api-Key': 'k',
        request_Authorization: 'REDACTED',
        time: '2025-03-04T10:00:00Z',
      },
      pino: {
        time: START_MS + 250,
        hostname: 'web-1',
        req: {
          method: 'GET',
          url: '/a?b=1',
          query: { b: '1' },
          headers: { 'x-api-key': 'k' },
          remoteAddress: '192.0.2.1',
        },
        res: { statusCode: 200, headers: { 'x-used': 7 } },
        responseTime: 250,
      },
    }),
  )('%s', (_, record) => {
    expect(parseJsonLine(JSON.stringify(record))).toEqual({
      ...REQUEST,
      isPrecise: true,
      durationMs: 250,
      headers: { 'x-api-key': 'k' },
      responseHeaders: { 'x-used': '7' },
    })
  })
})

test.each([
  '04/Mar/2025:05:00:00 -0500',
  '2025-03-04T15:30:00+05:30',
  '2025-03-04T11:00:00+0100',
  '2025-03-04 10:00:00',
  '2025-03-04T10:00:00.000000123Z',
  '1741082400',
  '1741082400000',
  '1741082400000000',
  '1741082400000000000',
])('%s is one instant', (text) => {
  expect(parseTime(text)?.unixMs).toBe(START_MS)
})

test('a date whose day and month could be swapped is not guessed at', () => {
  expect(parseTime('04/03/2025 10:00:00')).toBeUndefined()
})
