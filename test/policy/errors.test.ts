import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parsePolicy } from '../../src/policy/load.ts'
import { errorsFrom, errorsOf, folderWith, policyOf } from './harness.ts'

test('every error comes at once, in order, with its place, and none that merely follows from another', () => {
  expect(
    errorsOf(`redis: \${REDIS_URL}
tiers:
  anonymous: { rate: 60/mn }
  free: { rate: 10/min, brust: 100 }
defaultTier: fre
endpoints:
  - { match: GET /a, priority: critcal, upstream: reports }
  - { mach: /b }
  - { match: get /A/, cost: 50 }
limits:
  slow: { rate: fast }
overrides:
  ip:192.0.2.1: { slow: { rate: 1/s }, slwo: { rate: 1/s } }`),
  ).toEqual([
    'p.yaml:2:8: environment variable REDIS_URL is not set; set it, or give a default as in ${REDIS_URL:-default}',
    'p.yaml:4:22: invalid rate "60/mn": expected a unit of ms, s, min, h, day or month; did you mean "min"?',
    'p.yaml:5:25: unknown key "brust"; did you mean "burst"?',
    'p.yaml:6:14: unknown tier "fre"; did you mean "free"?',
    'p.yaml:8:32: invalid priority "critcal": expected critical, interactive, background or bulk; did you mean "critical"?',
    'p.yaml:8:51: unknown upstream "reports"; expected default',
    'p.yaml:9:7: unknown key "mach"; did you mean "match"?',
    'p.yaml:10:14: "GET /A/" ties with "GET /a" on line 8: both match the same requests, so remove one or make it more specific',
    'p.yaml:12:17: invalid rate "fast": expected N/PERIOD, such as 600/min or 300/5min, or else unlimited or deny',
    'p.yaml:14:40: unknown limit or tier "slwo"; did you mean "slow"?',
  ])
})

test('unquoted braces in a flow map get the hint, and spoil no other line', () => {
  expect(
    errorsOf(`endpoints:
  - { match: GET /users/{id}/feed, cost: 2 }
  - match: /fine/{id}
  - { match: /fine }
callers:
  - apiKey: { keys: [{ id: a, key: \${KEY} }] }
cors: @x`),
  ).toEqual([
    'p.yaml:3:25: inside { … } or [ … ], a value with braces needs quotes around it, as in "GET /users/{id}"',
    'p.yaml:7:37: inside { … } or [ … ], a value with braces needs quotes around it, as in "${NAME}"',
    'p.yaml:8:7: invalid YAML: a value that starts with this character needs quotes',
  ])
})

test.each([
  [
    'redis:\u00a0redis://a\ncors: {}',
    'p.yaml:2:1: invalid YAML: this line holds a no-break space; replace it with a plain one',
  ],
  ['redis:\n  url: redis://a\n\tprefix: b', 'p.yaml:4:1: invalid YAML: YAML is indented with spaces; replace this tab'],
  ['```', 'p.yaml:2:1: invalid YAML: remove this Markdown fence'],
])('what pasting left in %j is named', (text, error) => {
  expect(errorsOf(text)).toContain(error)
})

const KEYS = 'callers: [{ apiKey: { keys: [{ id: acme, key: k }] } }]\n'
const TIERS = 'tiers: { anonymous: { rate: 60/min }, free: { rate: 600/min, burst: 100 } }\n'

test.each([
  ['endponts:', /unknown key "endponts"; did you mean "endpoints"/],
  [
    'teirs: { anonymous: {}, a: {} }\ndefaultTier: a\ncallers: [{ apiKey: { keys: [{ id: a, key: k, tier: a }] } }]',
    /"tiers"/,
  ],
  ['trusted_proxies: []', /did you mean "trustedProxies"/],
  ['upstream: http://b', /duplicate key, first on line 1/],
  ['tiers:\n\tanonymous: { rate: 1/s }', /replace this tab/],
  ['---\nredis: redis://a', /one YAML document/],
  ['endpoints: { match: /a }', /expected a list of endpoints/],
  ['endpoints: [{ match: /a, cost:5 }]', /a space after "cost:"/],
  ['endpoints: [{ cost: 5 }]', /match is missing: expected a pattern/],
  ['endpoints: [{ match: [] }]', /at least one/],
  ['endpoints: [{ match: search }]', /\[METHOD \]\/path/],
  ['endpoints: [{ match: PSOT /a }]', /did you mean "POST"/],
  ['endpoints: [{ match: /a/**.css }]', /whole segment, as in/],
  ['endpoints: [{ match: /**/b/** }]', /only once/],
  ['endpoints: [{ match: [/a/*, "/a/{x}"] }]', /ties with/],
  ['limits: { l: { rate: 1/s, prefix: { v4: 24 } } }', /add per: ip/],
  ['limits: { l: { rate: 1/s, per: ip, prefix: { v4: 33 } } }', /from 0 to 32/],
  ['limits: { l: { rate: 1/s } }\noverrides: { ip:10.0.0.0/33: { l: { rate: deny } } }', /ip:NETWORK/],
  ['endpoints: [{ match: /**/a*.csv, cost: 6 }]\nlimits: { l: { match: /r/*z.csv, rate: 5/s } }', /costs 6/],
  ['endpoints: [{ match: /a/:id }]', /expected \{id\}/],
  ['endpoints: [{ match: "/a/{id}.json" }]', /whole segment/],
  ['endpoints: [{ match: "/{a}/{a}" }]', /different name/],
  ['endpoints: [{ match: "/a?b=1" }]', /matching ignores them/],
  ['endpoints: [{ match: "/a, /b" }]', /as a list/],
  ['endpoints: [{ match: /a/../b }]', /400/],
  ['endpoints: [{ match: "/u/{a}" }, { match: "/U/{b}/" }]', /ties with/],
  ['endpoints: [{ match: /a, cost: -1 }]', /not negative/],
  ['endpoints: [{ match: /a, cost: .inf }]', /a number/],
  ['endpoints: [{ match: /a, exempt: maybe }]', /true or false/],
  ['endpoints: [{ match: /a, host: "api.*.com" }]', /"\*.example.com", with no port/],
  ['upstreams: { a: http://a/api }', /no path/],
  ['upstreams: { a: localhost:3000 }', /a URL such as http/],
  ['upstreams: { a: { url: http://a, timeout: 30 } }', /with its unit/],
  ['upstreams: { a: { url: http://a, timeout: 25day } }', /at most 24 days/],
  ['upstreams: { a: { url: http://a, timeout: 0s } }', /above 0/],
  ['upstreams: { a: { url: http://a, concurrency: { min: 5, max: 2 } } }', /min is above max/],
  ['upstreams: { a: { url: https://a, ca: none.pem } }', /cannot use none.pem: no such file/],
  ['upstreams: { default: http://a }', /another name/],
  ['redis: localhost:6379', /redis:\/\//],
  ['redis: { url: redis://a, cluster: [redis://b] }', /only one of url, cluster or sentinel/],
  ['redis: { timeout: 1s }', /one of url, cluster or sentinel/],
  ['redis: { url: redis://a, prefix: "{a}" }', /without spaces or braces/],
  ['redis: ${A', /\$\{NAME:-default\}/],
  ['cors: { origins: [https://a.test/app] }', /no path/],
  ['trustedProxies: [10.0.0.0/33]', /such as 10.0.0.0\/8/],
  ['shedding: { status: 500 }', /503 or 429/],
  ['tiers: { free: { rate: 1/s } }', /must define anonymous/],
  ['tiers: { anonymous: { rate: } }', /rate is empty/],
  ['tiers: { anonymous: { burst: 5 } }', /without a rate/],
  ['tiers: { anonymous: { rate: 0/min } }', /write deny/],
  ['tiers: { anonymous: { rate: 1.000/min } }', /thousands or decimals/],
  ['tiers: { anonymous: { rate: 5/M } }', /min or month/],
  ['limits: { a: { per: ip } }', /needs a rate/],
  ['limits: { "a b": { rate: 1/s } }', /invalid limit name/],
  ['limits: { a: { rate: 1/s, per: heder.x } }', /did you mean "header.x"/],
  ['limits: { a: { rate: 1/s, per: [all, ip] } }', /cannot stand with other parts/],
  ['limits: { a: { rate: 1/s, match: "/c/{id}", per: param.di } }', /has \{di\}; expected param.id/],
  ['limits: { a: { rate: 1/s, algorithm: leaky-bucket, burst: 2 } }', /burst has no effect on a leaky-bucket/],
  ['limits: { a: { rate: 9/s, cost: { reserve: 5 } } }', /reserve needs actual/],
  ['limits: { a: { rate: 1/s, count: [40] } }', /a class such as 2xx/],
  [`${TIERS}limits: { free: { rate: 1/s } }`, /has a limit of this name/],
  [`${TIERS}limits: { a: { rate: { fre: 1/s } } }`, /unknown tier "fre"; did you mean "free"/],
  [`${TIERS}callers: [{ apiKey: { keys: [{ id: a, key: k, tier: fre }] } }]`, /unknown tier "fre"/],
  [`${TIERS}${KEYS}overrides: { acm: { free: { rate: 1/s } } }`, /unknown caller "acm"; did you mean "acme"/],
  [`${TIERS}${KEYS}overrides: { acme: {}, "apiKey:acme": {} }`, /the same caller/],
  [
    'callers: [{ jwt: { secret: a } }, { header: { from: 10.0.0.1, id: u } }]\noverrides: { bob: {} }',
    /jwt:ID, header:ID/,
  ],
  ['callers: [{ apiKey: { keys: [{ id: a, key: "${NONE:-}" }] } }]', /key is empty/],
  ['callers: [{ apiKey: { keys: [{ id: a }] } }]', /one of key or sha256/],
  ['callers: [{ apiKey: { keys: [{ id: a, key: k }, { id: b, key: k }] } }]', /the same key/],
  ['callers: [{ jwt: { secret: "" } }]', /secret is empty/],
  ['callers: [{ jwt: { jwks: http://127.0.0.1:1/keys, issuer: a } }]', /jwks needs audience/],
  ['callers: [{ jwt: { secret: a, algorithms: [RS256] } }]', /expected HS256/],
  ['callers: [{ jwt: { secret: a, algorithms: [none] } }]', /invalid algorithms "none"/],
  ['callers: [{ jwt: { secret: a } }, { jwt: { secret: b } }]', /its own name/],
  ['callers: [{ jwt: { secret: a, name: ip } }]', /names anonymous callers/],
  ['callers: [{ header: { id: x-user } }]', /from is missing/],
])('%j', (text, message) => {
  expect(errorsOf(text)).toEqual([expect.stringMatching(message)])
})

test.each(['', '# nothing yet'])('%j lacks an upstream', (text) => {
  expect(errorsFrom(() => parsePolicy(text, 'p.yaml', {}))).toEqual([
    expect.stringMatching(/^p.yaml:1:1: upstream is missing/),
  ])
})

test.each([
  [`${TIERS}endpoints: [{ match: /r, cost: 61 }]`, /\/r \(line 3\) costs 61 and can never fit tier "anonymous"/],
  [
    'endpoints: [{ match: "GET /a/{x}", cost: 6 }]\nlimits: { l: { match: "/{y}/b", rate: 5/s } }',
    /never fit limit "l"/,
  ],
  ['endpoints: [{ match: /a/**, cost: 6 }, { match: /a }]\nlimits: { l: { rate: 5/s } }', /costs 6/],
  ['limits: { l: { rate: 4/s, algorithm: fixed-window, cost: { POST: 5 } } }', /costs 5.*raise its rate/],
  ['limits: { l: { rate: 400/min, cost: { reserve: 500, actual: seconds } } }', /costs 500/],
  ['limits: { l: { rate: 0.5/s } }', /costs 1 .*raise its burst/],
  [
    `${TIERS}${KEYS}endpoints: [{ match: /r, cost: 50 }]\noverrides: { acme: { free: { rate: 9/s } } }`,
    /for apiKey:acme/,
  ],
])('a cost that can never fit: %j', (text, message) => {
  expect(errorsOf(text)).toEqual([expect.stringMatching(message)])
})

test.each([
  'limits: { l: { rate: 5/s, except: /r } }',
  'limits: { l: { rate: 5/s, match: POST /r } }',
  'limits: { l: { rate: 5/s, cost: 1 } }',
  'limits: { l: { rate: 5/s, match: /r/cheap } }',
  'limits: { l: { rate: 5/s, algorithm: leaky-bucket } }',
  `${TIERS}limits: { l: { match: /r/**, rate: { anonymous: deny } } }`,
])('a cost that never meets the limit is no error: %j', (text) => {
  const endpoints =
    'endpoints: [{ match: GET /r, cost: 80 }, { match: /r/cheap }, { match: /h, cost: 999, exempt: true }]'
  expect(errorsOf(`${endpoints}\n${text}`)).toEqual([])
})

test('limits that match nothing are warned of', () => {
  const { warnings } = policyOf(`endpoints: [{ match: POST /login }, { match: /healthz, exempt: true }]
limits:
  fine: { match: /login/**, rate: 1/s }
  typo: { match: POST /logn, rate: 1/s }
  exempt: { match: /healthz, rate: 1/s }
  excepted: { match: /login, except: /**, rate: 1/s }
  off: { rate: unlimited }`)
  expect(warnings.map(({ line, message }) => `${line} ${message.split(/[;:]/)[0]}`)).toEqual([
    '5 limit "typo" matches no endpoint',
    '6 limit "exempt" matches nothing',
    '7 limit "excepted" matches nothing',
    '8 limit "off" limits no tier',
  ])
})

test("a key file's errors name that file, and a key can be revoked while its override remains", () => {
  const at = folderWith({ 'bad.yaml': '# keys\n- { id: b, kye: j }', 'good.yaml': '[]', 'blank.yaml': '' })
  const text = (file) =>
    `${TIERS}callers: [{ apiKey: { keys: ${file} } }]\noverrides: { gone: { free: { rate: 9/s } } }`
  expect(errorsOf(text('bad.yaml'), {}, at('p.yaml'))).toEqual([
    `${at('bad.yaml')}:2:12: unknown key "kye"; did you mean "key"?`,
  ])
  expect(errorsOf(text('blank.yaml'), {}, at('p.yaml'))).toEqual([expect.stringMatching(/the file is empty/)])
  expect(policyOf(text('good.yaml'), {}, at('p.yaml')).warnings).toMatchObject([
    { message: expect.stringMatching(/unknown caller/) },
  ])
  expect(() => policyOf(text('later.yaml'), {}, at('p.yaml'))).toThrow(
    expect.objectContaining({ files: [at('p.yaml'), at('later.yaml')] }),
  )
})

test.each([
  'callers: [{ apiKey: { keys: [{ id: a, sha256: hunter2 }] } }]',
  'callers: [{ apiKey: { keys: [{ id: a, key: abc,hunter2 }] } }]',
  'callers: [{ apiKey: { keys: [{ hunter2: acme }] } }]',
  'callers: [{ apiKey: { keys: [{ id: a, key:hunter2 }] } }]',
  'callers: [{ apiKey: { keys: [hunter2] } }]',
  'callers: [{ apiKey: { keys: hunter2 } }]',
  'callers: [{ apiKey: { keys: [{ id: a, key: hunter2 }, { id: b, key: hunter2 }] } }]',
  'callers: [{ jwt: { secret: *hunter2 } }]',
  'callers: [{ jwt: { secret: !hunter2 } }]',
  'callers: [{ jwt: { secret: "a" hunter2 } }]',
  'callers: [{ jwt: { secret: "\\Uhunter2" } }]',
  'callers: [{ jwt: { secret: "${hunter2" } }]',
  'callers:\n- jwt:\n    secret: >hunter2',
  'upstreams: { a: "http://user:hunter2@a" }',
  'redis: redis://:hunter2/x@a',
  'redis: { url: redis://a, timeout: "${SECRET}" }',
  'defaultTier: ${SECRET}',
])('no error repeats a secret: %j', (text) => {
  const errors = errorsOf(text, { SECRET: 'hunter2' })
  expect(errors).not.toEqual([])
  expect(errors.join()).not.toContain('hunter')
})

test('a damaged policy loads or gives placed errors, and never anything else', () => {
  const examples = ['policy', 'examples/github', 'examples/llm'].map((name) =>
    readFileSync(`config/${name}.yaml`, 'utf8'),
  )
  const junk = fc.constantFrom(
    '',
    '~',
    '[]',
    '{}',
    '[[]]',
    '{ a: b }',
    'x',
    '-1',
    '*a',
    '"',
    ':',
    '\n',
    '<<',
    'constructor',
    '__proto__',
    '${',
  )
  const edits = fc.array(fc.tuple(fc.nat(), junk), { minLength: 1, maxLength: 4 })
  fc.assert(
    fc.property(fc.constantFrom(...examples), edits, (example, changes) => {
      const words = example.replace(/#.*/g, '').split(/([\w/.*-]+|\{ [^{}]* \})/)
      for (const [position, text] of changes) words[(position % (words.length - 1)) | 1] = text
      for (const line of errorsFrom(() => parsePolicy(words.join(''), 'p.yaml', {}))) {
        expect(line).toMatch(/^p\.yaml:\d+:\d+: \S/)
        expect(line).not.toMatch(/undefined|\[object|Invalid input/)
      }
    }),
    { seed: 1, numRuns: 500 },
  )
})
