import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { SignJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { CallerTally } from '../../src/cli/tools/replay/caller-tally.ts'
import { TimeOrder } from '../../src/cli/tools/replay/time-order.ts'
import { commonLine, jsonLine, replayed, START_MS, times } from './support.ts'

const TWO_A_MINUTE = 'tiers: { anonymous: { rate: 2/min } }'
const KEYED = `
callers:
  - apiKey: { header: x-api-key, keys: [{ id: acme, tier: paid, key: acme-key }] }
tiers:
  anonymous: { rate: 1/min }
  paid: { rate: 3/min }`

const refusals = ({ limits }) => Object.fromEntries(limits.map(({ name, refused }) => [name, refused]))
const reasons = ({ unexercised }) => unexercised.map(({ rule, reason }) => `${rule}: ${reason}`)

describe('quotas', () => {
  test('spend costs and refill in the time of the log', async () => {
    const search = (second) => commonLine({ request: 'GET /search', second })
    const report = await replayed(
      'tiers: { anonymous: { rate: 60/min } }\nendpoints: [{ match: GET /search, cost: 20 }]',
      [
        ...times(4, search(0)),
        search(19),
        search(20),
        commonLine({ ip: '192.0.2.2' }),
        commonLine({ request: 'GET /../x' }),
      ],
    )
    expect(report).toMatchObject({ admitted: 5, refused: 2, malformed: 1, unmatched: 1 })
    expect(report.callers.top).toEqual([
      { caller: 'ip:192.0.2.1', tier: 'anonymous', refused: 2, shadowRefused: 0, exact: true, limits: ['anonymous'] },
    ])
  })

  test('shadow limits refuse nothing, and denials charge nothing', async () => {
    const report = await replayed(
      `${TWO_A_MINUTE}\nlimits:\n  trial: { rate: 1/min, shadow: true }\n  closed: { match: /admin, rate: deny }`,
      [commonLine({ request: 'GET /admin' }), ...times(4, commonLine())],
    )
    expect(report).toMatchObject({ admitted: 2, refused: 3, shadowRefused: 1 })
    expect(refusals(report)).toEqual({ anonymous: 2, trial: 1, closed: 1 })
  })

  test('calendar windows follow the dates of the log', async () => {
    const days = ['2025-01-30', '2025-01-31', '2025-02-01'].map((day) => jsonLine({ start_time: `${day}T12:00:00Z` }))
    const report = await replayed('limits: { monthly: { rate: 1/month, algorithm: fixed-window } }', days)
    expect(report).toMatchObject({ admitted: 2, refused: 1 })
  })

  test('statuses refund, and logged costs settle', async () => {
    const failures = 'limits: { failures: { rate: 2/h, count: [401] } }'
    const log = [...times(5, commonLine()), ...times(3, commonLine({ status: 401 }))]
    expect((await replayed(failures, log)).refused).toBe(1)
    const tokens = 'limits: { tokens: { rate: 100/h, cost: { reserve: 1, actual: header.x-used } } }'
    expect((await replayed(tokens, times(3, jsonLine({ sent_http_x_used: 60 })))).refused).toBe(1)
  })

  test('requests overlap for as long as the log says they took', async () => {
    const log = [0, 100, 499, 500].map((ms) => jsonLine({ ms, duration: 500 }))
    expect(await replayed('limits: { one: { concurrent: 1 } }', log)).toMatchObject({ refused: 2, unexercised: [] })
  })

  test('maxDelay holds requests, also past the end of the log', async () => {
    const report = await replayed('limits: { l: { rate: 1/s, maxDelay: 2s } }', times(5, jsonLine()))
    expect(report).toMatchObject({ admitted: 3, delayed: 2, refused: 2 })
  })

  test('rules on the body are left out and named, and the others on that path apply', async () => {
    const policy = `endpoints: [{ match: /, when: { body.a: b }, cost: 3 }, { match: / }]
limits: { account: { per: body.name, rate: 1/s, cost: 1 }, all: { rate: 4/s } }`
    const report = await replayed(policy, times(5, jsonLine({ method: 'POST' })))
    expect(refusals(report)).toEqual({ account: 0, all: 1 })
    expect(reasons(report).filter((reason) => reason.includes('a log has no bodies'))).toHaveLength(2)
  })

  test('a leaky bucket delays before it refuses', async () => {
    const paced = 'limits: { paced: { rate: 1/s, algorithm: leaky-bucket, maxDelay: 2s } }'
    expect(await replayed(paced, times(5, jsonLine()))).toMatchObject({ admitted: 3, delayed: 2, refused: 2 })
  })
})

describe('callers', () => {
  test('are named by logged keys, which the report never holds', async () => {
    const report = await replayed(KEYED, times(5, jsonLine({ http_x_api_key: 'acme-key' })))
    expect(report.callers.top).toMatchObject([{ caller: 'apiKey:acme', tier: 'paid', refused: 2 }])
    expect(JSON.stringify(report)).not.toContain('acme-key')
  })

  test('are named by tokens that were valid at the time', async () => {
    const secret = 'a secret of at least thirty-two bytes'
    const token = await new SignJWT({ sub: 'ann', exp: START_MS / 1000 + 60 })
      .setProtectedHeader({ alg: 'HS256' })
      .sign(Buffer.from(secret))
    const log = [0, 121_000].flatMap((ms) => times(3, jsonLine({ ms, authorization: `Bearer ${token}` })))
    const report = await replayed(`callers: [{ jwt: { secret: ${secret} } }]\n${TWO_A_MINUTE}`, log)
    expect(report.callers.top.map(({ caller }) => caller)).toEqual(['ip:192.0.2.1', 'jwt:ann'])
  })

  test("are named by the log's user only on request, and only if their key is listed", async () => {
    const log = [...times(5, commonLine({ user: 'acme' })), ...times(2, commonLine({ user: 'stranger' }))]
    expect(reasons(await replayed(KEYED, log))[0]).toContain('try --by-user')
    expect((await replayed(KEYED, log, { byUser: true })).callers.top).toMatchObject([
      { caller: 'apiKey:acme', tier: 'paid', refused: 2 },
      { caller: 'ip:192.0.2.1', refused: 1 },
    ])
  })

  test('are seen through trusted proxies only', async () => {
    const log = [1, 2, 3].map((host) => `${commonLine({ ip: '10.0.0.1' })} "198.51.100.${host}"`)
    expect((await replayed(`trustedProxies: [10.0.0.0/8]\n${TWO_A_MINUTE}`, log)).refused).toBe(0)
    const untrusted = await replayed(TWO_A_MINUTE, log)
    expect(untrusted.refused).toBe(1)
    expect(reasons(untrusted)[0]).toMatch(/^trustedProxies: 3 requests/)
  })

  test('past the bound on memory, the heaviest stay and no count is too high', () => {
    const tally = new CallerTally(100)
    const add = (id) => tally.add({ id, tier: { name: 'anonymous' } }, ['all'], 'refused')
    for (let index = 0; index < 10_000; index++) {
      add(`light-${index}`)
      if (index % 10 === 0) add('steady')
      if (index >= 9500) add('late')
    }
    const { top, exact, count } = tally.ranking(1000)
    expect({ exact, count }).toEqual({ exact: false, count: 101 })
    expect(top.length).toBeLessThanOrEqual(100)
    expect(top.slice(0, 2)).toMatchObject([
      { caller: 'steady', refused: 1000, exact: true },
      { caller: 'late', refused: 500, exact: false },
    ])
  })
})

test('--against tells who loses, who gains and what is reclassified', async () => {
  const log = [
    ...times(3, commonLine({ request: 'GET /a' })),
    ...times(4, commonLine({ ip: '192.0.2.2', request: 'GET /b' })),
  ]
  const { against } = await replayed(
    'limits: { a: { match: /a, rate: 1/min } }\nendpoints: [{ match: /a, priority: bulk }]',
    log,
    { against: 'limits: { b: { match: /b, rate: 1/min } }' },
  )
  expect(against).toMatchObject({
    before: { refused: 3 },
    newlyRefused: { requests: 2, callers: { top: [{ caller: 'ip:192.0.2.1', limits: ['a'] }] } },
    noLongerRefused: { requests: 3, callers: { top: [{ caller: 'ip:192.0.2.2', limits: ['b'] }] } },
    reclassified: [{ endpoint: '/a', before: 'interactive, cost 1', after: 'bulk, cost 1', requests: 3 }],
  })
})

test('rules that the log cannot exercise are listed with the reason', async () => {
  const policy = `${KEYED}
endpoints: [{ match: GET /never }, { match: /, host: shop.test }]
overrides: { acme: { paid: { rate: 9/min } } }
limits:
  login: { match: POST /login, rate: 5/min }
  tenant: { per: header.x-tenant, rate: 5/min }
  parallel: { concurrent: 1 }
  tokens: { rate: 100/min, cost: { reserve: 1, actual: body.usage } }
  quick: { rate: 5/s }
  daily: { rate: 5/day }`
  expect(reasons(await replayed(policy, [commonLine(), commonLine({ second: 60 })]))).toEqual([
    'callers apiKey: the log has no x-api-key header, so its callers count as anonymous',
    'tier paid: no request from this tier',
    'override apiKey:acme paid: no request from this caller',
    'limit login: no request that it limits matches POST /login',
    'limit tenant: the log has no x-tenant header, so it counts by caller',
    'limit parallel: concurrency needs durations and sub-second times, which the log lacks',
    'limit tokens: the log lacks the actual cost, so the reserve stands',
    'limit quick: the log has whole seconds, so requests bunch and refusals may be overstated',
    'limit daily: the log is shorter than its period',
    'endpoint GET /never: no request matches it',
    'endpoint shop.test/: the log has no host',
  ])
})

describe('reading', () => {
  const log = [0, 0, 0, 30, 600, 600, 600].map((second) => commonLine({ second }))

  test('order, gzip, a byte-order mark, line endings and blank lines change nothing', async () => {
    const clean = await replayed(TWO_A_MINUTE, log)
    expect(clean.refused).toBe(2)
    expect(await replayed(TWO_A_MINUTE, log.toReversed())).toEqual({ ...clean, log: { ...clean.log, outOfOrder: 4 } })
    expect(await replayed(TWO_A_MINUTE, Buffer.from(`\ufeff${log.join('\r\n\r\n')}\r\n`))).toEqual(clean)
    expect(await replayed(TWO_A_MINUTE, Buffer.from(`${log.join('\r')}\r`))).toEqual(clean)
    expect(await replayed(TWO_A_MINUTE, Buffer.concat(log.map((line) => gzipSync(`${line}\n`))))).toEqual(clean)
  })

  test('unreadable lines are counted, and the first few located', async () => {
    const report = await replayed(TWO_A_MINUTE, [
      log[0],
      '',
      'x'.repeat(3e6),
      '{"msg":"up"}',
      ...times(6, '{"a":'),
      log[1],
    ])
    expect(report.log).toMatchObject({ requests: 2, unreadable: 8 })
    expect(report.log.firstUnreadable.map(({ line }) => line)).toEqual([3, 4, 5, 6, 7])
    expect(report.log.firstUnreadable[0].reason).toBe('longer than 1 MiB')
  })

  test.each([
    ['it is empty', Buffer.alloc(0)],
    ['line 1: not in a known format', Buffer.from('hello')],
    ['no line is a request;', Buffer.from('{"level":30,"msg":"up"}')],
    ['a JSON array', Buffer.from(`[${jsonLine()}]`)],
    ['not UTF-8', Buffer.from(log.join('\n'), 'utf16le')],
    ['gzip data is cut short', gzipSync(log.join('\n')).subarray(0, 40)],
  ])('a useless log is an error: %s', async (message, contents) => {
    await expect(replayed(TWO_A_MINUTE, contents)).rejects.toThrow(message)
  })

  test('sorting through the disk equals a stable sort in memory', async () => {
    const stamped = fc.record({ unixMs: fc.nat(20), line: fc.constantFrom('a', 'b c', 'é😀', '€'.repeat(200)) })
    const property = fc.asyncProperty(
      fc.array(stamped, { maxLength: 3000, size: 'max' }),
      fc.nat(60_000),
      async (lines, room) => {
        const order = new TimeOrder(room + 500)
        for (const { unixMs, line } of lines) {
          order.add(unixMs, line)
          await order.makeRoom(line.length + 1)
        }
        const sorted = []
        for await (const batch of order.sorted()) sorted.push(...batch)
        await order.close()
        expect(JSON.stringify(sorted)).toBe(JSON.stringify(lines.toSorted((a, b) => a.unixMs - b.unixMs)))
      },
    )
    await fc.assert(property, { seed: 7, numRuns: 8 })
  })
})
