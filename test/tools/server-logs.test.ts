import { Writable } from 'node:stream'
import { gzipSync } from 'node:zlib'
import Fastify from 'fastify'
import { describe, expect, test } from 'vitest'
import { withoutPrefix } from '../../src/cli/tools/replay/prefixes.ts'
import { parseRecord, Records } from '../../src/cli/tools/replay/records.ts'
import { replay } from '../../src/cli/tools/replay/replay.ts'
import { commonLine, fileWith, jsonLine, policyOf, replayed, START_MS } from './support.ts'

function entriesOf(...lines: string[]) {
  const entries = []
  const records = new Records((record) => entries.push(parseRecord(record)))
  for (const [index, line] of lines.entries()) records.add(line, index + 1)
  records.end()
  return entries
}

// Each tells of one request, which arrived at 10:00:00 UTC and took 2.25 s.
const ALB =
  'https 2025-03-04T10:00:02.250641Z app/lb/50dc 192.0.2.1:2817 10.0.0.1:80 0.000 2.250 0.000 200 201 34 366 "GET https://shop.test:443/a?b=1 HTTP/1.1" "curl/8 (x)" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:us-east-2:1:targetgroup/t/73e2 "Root=1-5833" "shop.test" "session-reused" 1 2025-03-04T10:00:00.000000Z "forward" "-" "-" "10.0.0.1:80" "200" "-" "-" TID_1'
const HAPROXY =
  '192.0.2.1:44814 [04/Mar/2025:10:00:00.000] web~ app/one 0/0/0/2200/2250 200 141 - - ---- 1/1/0/0/0 0/0 {curl/8 (x)} {} "GET /a?b=1 HTTP/1.1"'
const ENVOY =
  '[2025-03-04T10:00:00.000Z] "GET /a?b=1 HTTP/2" 200 - 154 12 2250 2200 "198.51.100.7,192.0.2.1" "curl/8 (x)" "cc21" "shop.test" "tcp://10.0.2.1:80"'
const CLOUDFRONT = {
  date: '2025-03-04',
  time: '10:00:02',
  'x-edge-location': 'LAX1',
  'c-ip': '192.0.2.1',
  'cs-method': 'GET',
  'cs(Host)': 'd111.cloudfront.net',
  'cs-uri-stem': '/a',
  'sc-status': '200',
  'cs(User-Agent)': 'curl/8%20(x)',
  'cs-uri-query': 'b=1',
  'x-host-header': 'shop.test',
  'time-taken': '2.250',
  'x-forwarded-for': '-',
}
const cloudFront = (row) => [`#Fields: ${Object.keys(row).join(' ')}`, Object.values(row).join('\t')]
const IIS = [
  '#Software: Microsoft Internet Information Services 10.0',
  '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query cs-username c-ip cs(User-Agent) cs-host sc-status time-taken',
  '2025-03-04 10:00:02 10.0.0.1 GET /a b=1 - 192.0.2.1 curl/8+(x) shop.test 200 2250',
]
const CLOUDFLARE = {
  ClientIP: '192.0.2.1',
  ClientRequestHost: 'shop.test',
  ClientRequestMethod: 'GET',
  ClientRequestPath: '/a',
  ClientRequestURI: '/a?b=1',
  ClientRequestUserAgent: 'curl/8 (x)',
  EdgeStartTimestamp: START_MS * 1e6,
  EdgeEndTimestamp: (START_MS + 2250) * 1e6,
  EdgeResponseStatus: 200,
  OriginResponseStatus: 0,
  RequestHeaders: { 'x-api-key': 'k' },
}
const ENVOY_GATEWAY = {
  ':authority': 'shop.test',
  downstream_remote_address: '192.0.2.1:5000',
  duration: 2250,
  method: 'GET',
  response_code: 200,
  start_time: '2025-03-04T10:00:00.000Z',
  'user-agent': 'curl/8 (x)',
  'x-envoy-origin-path': '/a?b=1',
  'x-envoy-upstream-service-time': null,
}

const headers = { host: 'shop.test', 'user-agent': 'curl/8 (x)' }
const REQUEST = { method: 'GET', target: '/a?b=1', peer: '192.0.2.1', unixMs: START_MS, status: 200, durationMs: 2250 }
const FORMATS = [
  ['ALB', [ALB], { target: 'https://shop.test:443/a?b=1', headers: { ...headers, host: 'shop.test:443' } }],
  ['HAProxy', [HAPROXY], { headers: {}, isLocal: true }],
  ['Envoy', [ENVOY], { bodyBytes: 12 }],
  ['Envoy Gateway', [JSON.stringify(ENVOY_GATEWAY)], {}],
  ['CloudFront', ['#Version: 1.0', ...cloudFront(CLOUDFRONT)], { isPrecise: false }],
  ["CloudFront's JSON", [JSON.stringify(CLOUDFRONT)], { isPrecise: false }],
  ['IIS', IIS, { isPrecise: false }],
  ['Cloudflare', [JSON.stringify(CLOUDFLARE)], { headers: { ...headers, 'x-api-key': 'k' } }],
]

test.each(FORMATS)('%s gives the arrival, the duration and the client', (_, lines, differences) => {
  expect(entriesOf(...lines)).toMatchObject([
    { ...REQUEST, isPrecise: true, isLocal: undefined, headers, ...differences },
  ])
})

test.each([
  ['an IPv6 client of ALB', [ALB.replace('192.0.2.1', '2001:db8::1')], { peer: '2001:db8::1' }],
  ['a call that ALB could not send', [ALB.replace(/10.0.0.1:80 .*? 201/, '- -1 -1 -1 503 -')], { status: 503 }],
  ['an IPv6 client of HAProxy', [HAPROXY.replace('192.0.2.1', '2001:db8::1')], { peer: '2001:db8::1' }],
  ['a client that left HAProxy', [HAPROXY.replace('2200/2250 200', '-1/+9 -1')], { status: 0, durationMs: 9 }],
  ['a line that HAProxy escaped and cut', [HAPROXY.replace(/\/a\?.*/, '/a#22b')], { target: '/a%22b' }],
  ['a quote in a header of Envoy', [ENVOY.replace('(x)', '"x"')], { headers: { host: 'shop.test' } }],
  ["CloudFront's second encoding", cloudFront({ ...CLOUDFRONT, 'cs-uri-query': 'b=%2520' }), { target: '/a?b=%20' }],
  [
    'other columns of IIS, later in the log',
    [IIS[1], '#Fields: date time cs-method cs-uri-stem cs(Authorization)', '2025-03-04 10:00:00 GET /é Bearer+a+b'],
    { target: '/\xc3\xa9', headers: { authorization: 'Bearer a+b' }, unixMs: START_MS, durationMs: undefined },
  ],
  ['another format after W3C', [IIS[1], commonLine()], { target: '/' }],
])('%s', (_, lines, expected) => {
  expect(entriesOf(...lines)).toMatchObject([expected])
})

test('a connection that sent no request is unreadable', () => {
  const lines = [HAPROXY.replace(/"GET.*/, '"<BADREQ>"'), ALB.replace(/"GET.*?"/, '"- - - "')]
  expect(entriesOf(...lines)).toEqual(['no method and path', 'no method and path'])
})

test.each([
  '',
  'Mar  4 10:00:02 lb-1 haproxy[4359]: ',
  '<134>Mar  4 10:00:02 haproxy[4359]: ',
  '<190>Mar 14 10:00:02 nginx: ',
  '2025-03-04T11:00:02.464430+01:00 lb-1.example.com nginx: ',
  '<134>1 2025-03-04T10:00:02.464420+09:00 - haproxy 4359 - - ',
  '<134>1 2025-03-04T10:00:02Z lb-1 app - - [origin ip="a\\]"][meta x="1"] \ufeff',
  '<6>2025-03-04T10:00:02.464432+09:00 ',
  'shop_web_1    | ',
  'web.1.k3x@node-1    | ',
  '[pod/web-1/nginx] ',
  'Tue 2025-03-04 10:00:02 UTC lb-1 nginx: ',
  'Mar 04 10:00:02 lb-1 docker[12]: web-1  | ',
  '\x1b[36mweb-1  | \x1b[0m2025-03-04T10:00:02.000000001Z <134>Mar  4 10:00:02 haproxy[8]: ',
  '2025-03-04T10:00:02.000000001Z ',
  '2025-03-04T10:00:02.000000001Z stdout F ',
])('the prefix %j is taken off any format', (prefix) => {
  const others = [commonLine({ ip: '2001:db8::' }), jsonLine({ msg: 'an error: a | b' })]
  const lines = [...FORMATS.flatMap(([, each]) => each), ...others]
  expect(lines.map((line) => withoutPrefix(prefix + line))).toEqual(lines)
})

test("Docker's own files are unwrapped", () => {
  const line = JSON.stringify({ log: `${ENVOY}\r\n`, stream: 'stdout', time: '2025-03-04T10:00:09Z' })
  expect(entriesOf(line, `{"log":"access",${jsonLine().slice(1)}`)).toMatchObject([REQUEST, { target: '/' }])
})

test('an unknown prefix is not taken for the client', () => {
  const lines = [`Mar  4 10:00:02 lb-1 local7.info nginx: ${commonLine()}`, commonLine({ user: 'Ann - Lee' })]
  expect(entriesOf(...lines)).toMatchObject([expect.stringContaining('unknown prefix'), { user: 'Ann - Lee' }])
})

test('lines that rsyslog folded all count', async () => {
  const lines = [commonLine(), `message repeated 40 times: [ ${commonLine()}]`]
  const { log } = await replayed(
    '',
    lines.map((line) => `Mar  4 10:00:00 lb-1 nginx: ${line}`),
  )
  expect(log).toMatchObject({ requests: 41, unreadable: 0 })
})

test('several logs are played as one, each in its own encoding', async () => {
  const logs = [
    fileWith(gzipSync(commonLine({ second: 9 }))),
    fileWith(Buffer.from(`\ufeff${IIS.join('\r\n')}\r\nhello`, 'utf16le')),
    fileWith(''),
  ]
  const play = (paths) => replay(policyOf(''), paths, { top: 1, progress() {} })
  expect((await play(logs)).log).toMatchObject({
    requests: 2,
    outOfOrder: 1,
    firstUnreadable: [{ file: logs[1], line: 4 }],
  })
  await expect(play([...logs, logs[0]])).rejects.toThrow('listed twice')
})

test('a time with no zone is flagged, or placed in the zone that is given', async () => {
  const log = fileWith([HAPROXY.replace('Mar', 'Jul'), HAPROXY].join('\n'))
  const summary = async (timeZone) => (await replay(policyOf(''), [log], { top: 1, timeZone, progress() {} })).log
  expect(await summary(undefined)).toMatchObject({ withoutZone: 2, from: '2025-03-04T10:00:00.000Z' })
  expect(await summary('Europe/Paris')).toMatchObject({
    withoutZone: 0,
    from: '2025-03-04T09:00:00.000Z',
    to: '2025-07-04T08:00:00.000Z',
  })
})

test('a line that only mentions a request is passed over', async () => {
  const req = { method: 'GET', url: '/a' }
  const pino = (fields) => ({ level: 30, time: START_MS, req: { id: 1, ...req }, ...fields })
  const caddy = (logger) => ({ level: 'error', ts: START_MS / 1000, logger, request: req, status: 502 })
  const asides = [
    pino({ msg: 'looking up the cart' }),
    pino({ statusCode: 200, duration: 5, msg: 'billing answered' }),
    pino({ req, status: 'paid' }),
    caddy('http.log.error.log0'),
  ]
  const requests = [
    pino({ res: { statusCode: 200 }, responseTime: 5, msg: 'request completed' }),
    pino({ res: { statusCode: null }, msg: 'request aborted' }),
    pino({ req, requestId: 'under another label', msg: 'incoming request' }),
    pino({ req, status: 200 }),
    caddy('http.log.access.log0'),
    { time: START_MS, req },
  ]
  const lines = [...asides, ...requests].map((record) => JSON.stringify(record))
  expect(entriesOf(...lines).map(({ target }) => target)).toEqual([
    ...asides.map(() => undefined),
    ...requests.map(() => '/a'),
  ])
  expect((await replayed('', lines)).log).toMatchObject({ requests: requests.length, unreadable: 0 })
})

describe("Fastify's own log", () => {
  const line = (ms, pid, fields) => JSON.stringify({ level: 30, time: START_MS + ms, pid, reqId: 'req-1', ...fields })
  const incoming = (ms, pid) => line(ms, pid, { req: { method: 'GET', url: `/${ms}` }, msg: 'incoming request' })
  const completed = (ms, pid, statusCode) =>
    line(ms, pid, { res: { statusCode }, responseTime: 5, msg: 'request completed' })

  test('gives one request for each that a real server took, whatever else it logged', async () => {
    const lines = []
    const stream = new Writable({ write: (line, _, done) => done(void lines.push(String(line))) })
    const app = Fastify({ logger: { stream } }).get('/a', () => 'ok')
    app.get('/broken', () => Promise.reject(new Error('broken')))
    await Promise.all(['/a?b=1', '/broken', '/none'].map((url) => app.inject({ url, remoteAddress: '192.0.2.1' })))
    const common = { peer: '192.0.2.1', durationMs: expect.any(Number), headers: { host: 'localhost:80' } }
    expect(entriesOf(...lines)).toMatchObject([
      { ...common, target: '/a?b=1', status: 200, unixMs: JSON.parse(lines[0]).time },
      { ...common, target: '/broken', status: 500 },
      { ...common, target: '/none', status: 404 },
    ])
  })

  test('may call its messages `message`', () => {
    const lines = [incoming(0, 1), completed(5, 1, 201)].map((text) => text.replace('"msg"', '"message"'))
    expect(entriesOf(...lines)).toMatchObject([{ target: '/0', status: 201 }])
  })

  test('keeps apart processes and restarts that use one id, and keeps a request that never ended', () => {
    const lines = [incoming(0, 1), incoming(1, 2), completed(5, 1, 201), incoming(9, 2), completed(14, 2, 202)]
    expect(entriesOf(...lines).map(({ target, status }) => `${target} ${status}`)).toEqual(['/0 201', '/1 0', '/9 202'])
  })

  const own = (hostname) => {
    const request = { method: 'GET', path: '/', durationMs: 5, outcome: 'served', cost: 1, msg: 'request' }
    return JSON.stringify({ time: new Date(START_MS + 105).toISOString(), hostname, ...request })
  }
  const pair = (ms, hostname) =>
    [incoming(ms, 1), completed(ms + 5, 1, 200)].map((text) => JSON.stringify({ ...JSON.parse(text), hostname }))

  test.each([
    ['a', 'a'],
    ['a', undefined],
    [undefined, 'a'],
  ])("does not count a request of host %s again that Spillway's access log on %s has too", async (host, ownHost) => {
    const { log } = await replayed('', [...pair(0, host), ...pair(100, host), own(ownHost), ...pair(200, host)])
    expect(log).toMatchObject({ requests: 3, unreadable: 0 })
  })

  test('keeps the requests of a host that has no access log', () => {
    const entries = entriesOf(...pair(100, 'a'), ...pair(101, 'b'), own('a'))
    expect(entries.map(({ target }) => target)).toEqual(['/', '/101'])
  })
})
