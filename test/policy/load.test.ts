import { expect, test } from 'vitest'
import { loadPolicy, parsePolicy } from '../../src/policy/load.ts'
import { makeCertificates } from '../support/certificates.ts'
import { enforce, errorsFrom, errorsOf, folderWith, policyOf, UPSTREAM } from './harness.ts'

const ruleOf = (settings) => [...policyOf(`limits: { a: ${settings} }`).limits[0].terms.values()][0].rule

test('an upstream alone is a whole policy, with no quotas and room for real use', () => {
  const policy = policyOf('')
  expect(policy).toMatchObject({ redis: undefined, limits: [], shedding: { status: 503, shadow: false } })
  expect(policy.upstreams.get('default')).toMatchObject({
    urls: ['http://127.0.0.1:3000'],
    timeoutMs: 30_000,
    concurrency: { min: 1, max: Infinity },
    shared: true,
  })
  expect(policy.server.maxBodyBytes).toBeGreaterThan(2 ** 30)
  expect(enforce(policy).classify('GET /x')).toMatchObject({ charges: [], priority: 'interactive' })
})

test('upstreams take a URL, replicas or settings', () => {
  const { upstreams } = policyOf(`
upstreams:
  one: HTTP://LocalHost:80/
  many: [http://127.0.0.1:1, "http://[::1]:2"]
  fixed: { url: http://127.0.0.1:1, timeout: 1.5min, connectTimeout: 250ms, concurrency: 4, maxStreams: 9, shared: no, host: a.test:8 }`)
  expect(upstreams.get('one').urls).toEqual(['http://localhost'])
  expect(upstreams.get('many').urls).toEqual(['http://127.0.0.1:1', 'http://[::1]:2'])
  expect(upstreams.get('fixed')).toMatchObject({
    timeoutMs: 90_000,
    connectTimeoutMs: 250,
    concurrency: { min: 4, max: 4 },
    maxStreams: 9,
    shared: false,
    host: 'a.test:8',
  })
})

test.each([
  ['redis: ${NONE:-}', undefined],
  ['redis: { url: "${NONE:-}", prefix: a }', undefined],
  ['redis:', undefined],
  ['redis: redis://:pw@127.0.0.1/2', { topology: { kind: 'standalone' }, timeoutMs: 100, tls: undefined }],
  ['redis: rediss://127.0.0.1', { tls: {} }],
  ['redis: { cluster: [redis://127.0.0.1:1], tls: true, password: 007 }', { tls: {}, password: '007' }],
  [
    'redis: { sentinel: { name: m, nodes: [127.0.0.1:1, "[::1]:2"], password: s }, username: u }',
    { username: 'u', topology: { password: 's', nodes: [{ port: 1 }, { host: '::1', port: 2 }] } },
  ],
])('%s', (text, redis) => {
  expect(policyOf(text)).toMatchObject({ redis })
})

test('server settings, CORS origins, shedding and jitter', () => {
  const policy = policyOf(`
server: { maxHeaderSize: 32kb, maxBodySize: unlimited, headersTimeout: 5s, stallTimeout: 2min, maxConnections: 10k, drainDelay: 5s, drainTimeout: 0 }
cors: { origins: [https://App.example.com/, "*", capacitor://localhost] }
shedding: { status: 429, shadow: true }
retryAfter: { jitter: 30s }`)
  expect(policy.server).toEqual({
    maxHeaderBytes: 32_768,
    accessLog: false,
    proxyProtocol: false,
    bodyReadBytes: 8 * 2 ** 20,
    maxBodyBytes: Infinity,
    headersTimeoutMs: 5000,
    stallTimeoutMs: 120_000,
    maxConnections: 10_000,
    drainDelayMs: 5000,
    drainTimeoutMs: 0,
  })
  expect([...policy.corsOrigins]).toEqual(['https://app.example.com', '*', 'capacitor://localhost'])
  expect(policy).toMatchObject({ shedding: { status: 429, shadow: true }, jitterMs: 30_000 })
})

test('PEM files are read relative to the policy, checked, and listed for the watcher', () => {
  const { ca, cert, key } = makeCertificates()
  const at = folderWith({ 'ca.pem': ca, 'cert.pem': cert, 'key.pem': key })
  const policy = policyOf(
    `upstreams: { a: { url: https://localhost, ca: ca.pem } }
server: { tls: { cert: cert.pem, key: key.pem } }
redis: { url: redis://localhost, tls: { ca: ca.pem, cert: cert.pem, key: key.pem } }`,
    {},
    at('p.yaml'),
  )
  expect([policy.upstreams.get('a').ca, policy.server.tls, policy.redis.tls]).toEqual([
    ca,
    { cert, key },
    { ca, cert, key },
  ])
  expect(policy.files.toSorted()).toEqual(['ca.pem', 'cert.pem', 'key.pem', 'p.yaml'].map(at))
  expect(errorsOf('server: { tls: { cert: ca.pem, key: key.pem } }', {}, at('p.yaml'))[0]).toMatch(
    /not the private key/,
  )
  expect(errorsOf('server: { tls: { cert: key.pem, key: key.pem } }', {}, at('p.yaml'))[0]).toMatch(
    /a certificate in PEM/,
  )
})

test.each([
  ['600/min', 600, 60_000],
  ['600 / Minute', 600, 60_000],
  ['600 per minute', 600, 60_000],
  ['10k/min', 10_000, 60_000],
  ['1.1k/m', 1100, 60_000],
  ['2M/h', 2e6, 3_600_000],
  ['"1,000/hour"', 1000, 3_600_000],
  ['1_000_000/day', 1e6, 86_400_000],
  ['10/sec', 10, 1000],
  ['2.5/S', 2.5, 1000],
  ['300/5min', 300, 300_000],
  ['300 / 5 minutes', 300, 300_000],
  ['5/month', 5, 30 * 86_400_000, 1],
  ['5/year', 5, 360 * 86_400_000, 12],
])('the rate %s', (text, amount, periodMs, months = undefined) => {
  expect(ruleOf(`{ rate: ${text} }`)).toMatchObject({ rate: { amount, periodMs, months }, burst: amount })
})

test("a limit's settings reach its rule", () => {
  expect(ruleOf('{ rate: 1/s }')).toMatchObject({
    algorithm: 'token-bucket',
    onStoreFailure: 'local',
    settlement: undefined,
  })
  expect(
    ruleOf('{ rate: 1/s, algorithm: Leaky_Bucket, maxDelay: 2s, sync: 100ms, onStoreFailure: deny, shadow: true }'),
  ).toMatchObject({
    algorithm: 'leaky-bucket',
    maxDelayMs: 2000,
    syncMs: 100,
    onStoreFailure: 'deny',
    shadow: true,
  })
  expect(ruleOf('{ rate: unlimited, concurrent: 3 }')).toMatchObject({ rate: undefined, concurrent: 3 })
  expect(ruleOf('{ rate: 1/s, cost: { actual: header.X-Used } }').settlement.actual).toEqual([
    { from: 'header', name: 'x-used' },
  ])
})

test.each([
  ['[401, 403]', [401, 403]],
  ['2xx', [200, 204]],
  ['[2XX, 304]', [200, 204, 304]],
  ['{ except: [304, 5xx] }', [200, 204, 401, 403]],
])('count: %s', (text, kept) => {
  const { counts } = ruleOf(`{ rate: 1/s, count: ${text} }`).settlement
  expect([200, 204, 304, 401, 403, 500].filter(counts)).toEqual(kept)
})

test('the environment fills values, and never adds structure or further references', () => {
  const org = (text, env) =>
    enforce(policyOf(`callers: [{ apiKey: { keys: [{ id: a, key: k, org: "${text}" }] } }]`, env)).classify('GET /', {
      'x-api-key': 'k',
    }).caller.org
  expect(org('${A}-${B:-b}-${C:-c}', { A: 'a', C: '' })).toBe('a-b-c')
  expect(org('${A}', { A: '}, "x": [${B} $& #' })).toBe('}, "x": [${B} $& #')
  expect(org('$${A} $5', {})).toBe('${A} $5')
  expect(errorsOf('# ${UNSET}')).toEqual([])
})

const CLEAN = `${UPSTREAM}callers:
  - apiKey: { keys: [{ id: "0123", tier: free, key: "1e3" }] }
tiers:
  anonymous: { rate: 600/min, maxPriority: background }
  free: { rate: 10000/min, maxPriority: background }
endpoints:
  - { match: GET /caf%C3%A9, priority: critical, cost: 2 }
overrides:
  "0123": { free: { burst: 7 } }
`

test.each([
  ['clean', CLEAN],
  ['a byte-order mark', `\uFEFF${CLEAN}`],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['document markers and blank sections', `---\n${CLEAN}limits:\n#  old: { rate: 1/s }\ncors: ~\n...\n`],
  ['capitals', CLEAN.replace('critical', 'Critical').replace('GET ', 'get  ').replace('600/min', '600 / Minute')],
  ['numbers as ids and keys', CLEAN.replaceAll('"', '')],
  ['a non-ASCII path', CLEAN.replace('caf%C3%A9', 'café')],
  ['a decomposed path', CLEAN.replace('caf%C3%A9', 'cafe\u0301')],
  [
    'anchors and merge keys',
    `x-low: &low { maxPriority: background, rate: 1/s }\nx-unused: \${UNSET}\n${CLEAN.replace('maxPriority: background', '<<: *low').replace('maxPriority: background', '<<: [*low]')}`,
  ],
])('a file saved with %s reads the same', (_, text) => {
  const { classify } = enforce(loadPolicy(folderWith({ 'p.yaml': text })('p.yaml'), {}))
  expect(classify('GET /caf%c3%a9', { 'x-api-key': '1e3' })).toMatchObject({
    caller: { id: 'apiKey:0123' },
    endpoint: { priority: 'critical' },
    priority: 'background',
    charges: [{ cost: 2, rule: { burst: 7, rate: { amount: 10_000 } } }],
  })
  expect(classify('GET /').charges[0].rule.rate).toMatchObject({ amount: 600, periodMs: 60_000 })
})

test('a file that cannot be read is named, with the cause', () => {
  const at = folderWith({ 'wide.yaml': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'), 'big.yaml': '#'.repeat(5 * 2 ** 20) })
  const cause = (name) => errorsFrom(() => loadPolicy(at(name), {})).join()
  expect(cause('none.yaml')).toBe(`${at('none.yaml')}:1:1: cannot read the policy: no such file or directory`)
  expect(cause('wide.yaml')).toMatch(/save it as UTF-8/)
  expect(cause('big.yaml')).toMatch(/limit of 4 MiB/)
  expect(cause('')).toMatch(/directory/)
})

test('aliases cannot expand without bound, but one anchor can serve a thousand endpoints', () => {
  const levels = Array.from({ length: 12 }, (_, i) => `x-${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`)
  expect(errorsOf(`x-0: &a0 x\n${levels.join('\n')}\nendpoints: *a12`)).toEqual([
    expect.stringMatching(/aliases expanded/),
  ])
  expect(errorsOf('endpoints: &loop [*loop]')).toEqual([expect.stringMatching(/aliases expanded/)])
  expect(errorsOf(`endpoints: ${'['.repeat(20_000)}${']'.repeat(20_000)}`)).toHaveLength(1)
  const endpoints = Array.from({ length: 1000 }, (_, i) => `- { <<: *bulk, match: /e${i} }`)
  expect(policyOf(`x-b: &bulk { priority: bulk }\nendpoints:\n${endpoints.join('\n')}`).endpoints[999].priority).toBe(
    'bulk',
  )
})

test('the digest follows the meaning and the key files, and not comments or the Redis password', () => {
  const digest = (text, env = {}) => policyOf(text, env).digest
  expect(digest('redis: redis://:one@a # note')).toBe(digest('redis: "redis://:two@a"'))
  expect(digest('redis: ${R}', { R: 'redis://a' })).not.toBe(digest('redis: ${R}', { R: 'redis://b' }))
  const withKeys = (keys) =>
    parsePolicy(`${UPSTREAM}callers: [{ apiKey: { keys: k.yaml } }]`, folderWith({ 'k.yaml': keys })('p.yaml'), {})
      .digest
  expect(withKeys('[{ id: a, key: a }]')).toBe(withKeys('[{ id: a, key: a }]'))
  expect(withKeys('[{ id: a, key: a }]')).not.toBe(withKeys('[{ id: a, key: b }]'))
})
