import { generateKeyPairSync } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { SignJWT, UnsecuredJWT } from 'jose'
import { describe, expect, onTestFinished, test } from 'vitest'
import { enforce, errorsOf, folderWith, policyOf, START } from '../policy/harness.ts'

const TIERS = 'tiers: { anonymous: { rate: 1/min }, paid: { rate: 9/min } }\n'
const ANONYMOUS = 'ip:192.0.2.1'
const NOW = START / 1000
const PATIENTLY = { timeout: 30_000 }

const bearer = (token) => ({ authorization: `Bearer ${token}` })
const basic = (pair) => ({ authorization: `Basic ${btoa(pair)}` })
const idOf = async ({ classify }, token) => (await classify('GET /', bearer(token))).caller.id

function makeKey(kid) {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  const sign = (claims = {}) =>
    new SignJWT({ sub: 'ann', iss: 'us', aud: 'api', ...claims })
      .setProtectedHeader({ alg: 'ES256', kid })
      .sign(privateKey)
  return {
    jwk: { ...publicKey.export({ format: 'jwk' }), kid },
    pem: publicKey.export({ type: 'spki', format: 'pem' }),
    sign,
  }
}

const signWith = (secret, claims, alg = 'HS256') =>
  new SignJWT(claims).setProtectedHeader({ alg }).sign(Buffer.from(secret))

describe('with a secret', () => {
  const POLICY = `${TIERS}callers:
  - jwt: { secret: s3cret, algorithms: HS256, tier: app.plan, org: "https://example.com/org" }
  - apiKey: { keys: [{ id: fallback, key: k }] }`
  const sign = (claims) => signWith('s3cret', { sub: 'ann', ...claims })

  test('claims name the caller, its tier and its organisation', async () => {
    const token = await sign({ sub: 42, app: { plan: 'paid' }, 'https://example.com/org': 'x' })
    expect((await enforce(POLICY).classify('GET /', bearer(token))).caller).toMatchObject({
      id: 'jwt:42',
      tier: { name: 'paid' },
      org: 'x',
    })
  })

  test.each([
    ['cookie: session', (token) => ({ cookie: `theme=dark; session=${token}; x` }), 'jwt:ann'],
    ['cookie: session', (token) => ({ cookie: ['a=b', `session="Bearer ${token}"`] }), 'jwt:ann'],
    ['cookie: session', (token) => ({ cookie: `session=Bearer%20${token}` }), 'jwt:ann'],
    ['cookie: session', (token) => ({ cookie: `old_session=${token}; Session=${token}` }), ANONYMOUS],
    ['cookie: session', (token) => ({ cookie: `session=%zz; session=${token}` }), ANONYMOUS],
    ['cookie: session', bearer, ANONYMOUS],
    ['cookie: constructor', () => ({ cookie: 'a=b' }), ANONYMOUS],
    ['cookie: session, header: authorization', bearer, 'jwt:ann'],
    ['cookie: s, header: authorization', (token) => ({ ...basic('me:staging'), cookie: `s=${token}` }), 'jwt:ann'],
    ['id: sub', (token) => ({ cookie: `session=${token}` }), ANONYMOUS],
    ['id: sub', (token) => basic(`x-access-token:${token}`), 'jwt:ann'],
  ])('with %s, the token is found only where it belongs (%#)', async (settings, headersWith, id) => {
    const { classify } = enforce(`callers: [{ jwt: { secret: s3cret, ${settings} } }]`)
    expect((await classify('GET /', headersWith(await sign({})))).caller.id).toBe(id)
  })

  test.each([
    ['another secret', () => signWith('other', { sub: 'ann' })],
    ['another algorithm', () => signWith('s3cret', { sub: 'ann' }, 'HS512')],
    ['no signature', () => new UnsecuredJWT({ sub: 'ann' }).encode()],
    ['an expiry in the past', () => sign({ exp: NOW - 60 })],
    ['no id', () => sign({ sub: undefined })],
    ['an id that is no text', () => sign({ sub: { a: 1 } })],
    ['junk', () => 'a.b.c'],
  ])('a token with %s is anonymous, or left to the next source', async (_, make) => {
    const gateway = enforce(POLICY)
    const token = await make()
    expect((await gateway.classify('GET /', { ...bearer(token), 'x-api-key': 'k' })).caller.id).toBe('apiKey:fallback')
    expect(gateway.classify('GET /', bearer(token)).caller.id).toBe(ANONYMOUS)
  })

  test.each([
    ['', 60],
    ['leeway: 0s,', 0],
    ['leeway: 5s,', 5],
  ])(
    'with { %s } a token is verified once, and counts from %d s before its nbf until as long after its exp',
    async (setting, leeway) => {
      const gateway = enforce(POLICY.replace('secret:', `${setting} secret:`))
      const token = await sign({ nbf: NOW + 2 + leeway, exp: NOW + 600 - leeway })
      expect(await idOf(gateway, token)).toBe(ANONYMOUS)
      gateway.clock.advance(2000)
      expect(await Promise.all([idOf(gateway, token), idOf(gateway, token)])).toEqual(['jwt:ann', 'jwt:ann'])
      gateway.clock.advance(597_999)
      expect(gateway.classify('GET /', bearer(token)).caller.id).toBe('jwt:ann')
      gateway.clock.advance(1)
      expect(await idOf(gateway, token)).toBe(ANONYMOUS)
    },
  )

  test.each([
    [{ aud: ['x', 'api'] }, 'jwt:ann'],
    [{ client_id: 'api', token_use: 'access' }, 'jwt:ann'],
    [{ azp: 'api' }, 'jwt:ann'],
    [{ aud: 'other', client_id: 'api', azp: 'api' }, ANONYMOUS],
    [{ aud: [], client_id: 'api' }, ANONYMOUS],
    [{ client_id: 'other' }, ANONYMOUS],
    [{}, ANONYMOUS],
  ])('for the audience api, a token with %j is %s', async (claims, id) => {
    expect(await idOf(enforce(POLICY.replace('secret:', 'audience: api, secret:')), await sign(claims))).toBe(id)
  })

  test.each([
    ['cognito:groups', ['staff', 'paid', 'free'], 'paid'],
    ['groups', [null, ['paid'], 'free'], 'free'],
    ['groups', [], 'anonymous'],
    ['scope', 'read paid', 'paid'],
    ['plan', 'not paid', 'anonymous'],
  ])('the tier in %s: %j is %s', async (claim, value, tier) => {
    const { classify } = enforce(`tiers: { anonymous: {}, free: {}, paid: {} }
callers: [{ jwt: { secret: s3cret, tier: "${claim}", org: orgs } }]`)
    const { caller } = await classify('GET /', bearer(await sign({ [claim]: value, orgs: ['acme'] })))
    expect(caller).toMatchObject({ tier: { name: tier }, org: 'acme' })
  })

  test('forgeries fill only their own cache, and a real token stays verified', async () => {
    const gateway = enforce(POLICY)
    const token = await sign()
    const forgery = (number) => `a.${'b'.repeat(16_000)}.${number}`
    await idOf(gateway, token)
    for (let number = 0; number < 400; number++) await idOf(gateway, forgery(number))
    expect(gateway.classify('GET /', bearer(token)).caller.id).toBe('jwt:ann')
    expect(gateway.classify('GET /', bearer(forgery(399))).caller.id).toBe(ANONYMOUS)
    expect(gateway.classify('GET /', bearer(forgery(0)))).toBeInstanceOf(Promise)
  })

  test('a reload to a new secret forgets the tokens of the old one', async () => {
    const before = enforce(POLICY)
    const token = await sign()
    expect(await idOf(before, token)).toBe('jwt:ann')
    expect(await idOf(enforce(POLICY.replace('s3cret', 'new'), { previous: before.classifier }), token)).toBe(ANONYMOUS)
  })
})

const jwksPolicy = (location) => `${TIERS}callers: [{ jwt: { jwks: "${location}", issuer: us, audience: api } }]`

test('a JWKS file verifies the issuer, the audience and the kind of algorithm', async () => {
  const [first, second] = [makeKey(), makeKey()]
  const at = folderWith({ 'keys.json': JSON.stringify({ keys: [first.jwk, second.jwk] }), 'none.json': '{"keys":[]}' })
  const gateway = enforce(policyOf(jwksPolicy('keys.json'), {}, at('p.yaml')))
  expect(gateway.classifier.ready).toBe(true)
  expect(await idOf(gateway, await second.sign())).toBe('jwt:ann')
  const confused = signWith(first.pem, { sub: 'ann', iss: 'us', aud: 'api' })
  for (const token of [first.sign({ iss: 'them' }), first.sign({ aud: 'other' }), makeKey().sign(), confused]) {
    expect(await idOf(gateway, await token)).toBe(ANONYMOUS)
  }
  expect(errorsOf(jwksPolicy('none.json'), {}, at('p.yaml'))).toEqual([
    expect.stringMatching(/at least one public key/),
  ])
})

describe('with a JWKS URL', () => {
  const [one, two] = [makeKey('one'), makeKey('two')]

  /** `answer` is the keys to serve, a status, a body, or null to hang. */
  async function startIssuer(answer) {
    const issuer = { answer, fetches: 0, policy: '' }
    const server = createServer((_, response) => {
      issuer.fetches++
      if (typeof issuer.answer === 'number') response.writeHead(issuer.answer).end()
      else if (typeof issuer.answer === 'string') response.end(issuer.answer)
      else if (issuer.answer) response.end(JSON.stringify({ keys: issuer.answer.map(({ jwk }) => jwk) }))
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => server.close().closeAllConnections())
    issuer.policy = jwksPolicy(`http://127.0.0.1:${server.address().port}/keys?token=hunter2`)
    return issuer
  }

  async function startReady(answer) {
    const issuer = await startIssuer(answer)
    const gateway = enforce(issuer.policy)
    await expect.poll(() => gateway.classifier.ready, PATIENTLY).toBe(true)
    return { issuer, gateway }
  }

  test('it is not ready before it has keys, and keeps trying', async () => {
    const issuer = await startIssuer(503)
    const gateway = enforce(issuer.policy)
    await expect.poll(() => gateway.logs, PATIENTLY).toMatchObject([{ reason: 'it answered 503' }])
    const token = await one.sign()
    expect([gateway.classifier.ready, await idOf(gateway, token)]).toEqual([false, ANONYMOUS])
    issuer.answer = [one]
    gateway.clock.advance(1000)
    await expect.poll(() => gateway.classifier.ready, PATIENTLY).toBe(true)
    expect(await idOf(gateway, token)).toBe('jwt:ann')
    expect(JSON.stringify(gateway.logs)).not.toMatch(/hunter2|eyJ/)
  })

  test('a new key works at once, and a withdrawn one stops its cached tokens', async () => {
    const { issuer, gateway } = await startReady([one])
    const old = await one.sign()
    expect(await idOf(gateway, old)).toBe('jwt:ann')
    issuer.answer = [one, two]
    expect(await idOf(gateway, await two.sign())).toBe('jwt:ann')
    expect(await idOf(gateway, old)).toBe('jwt:ann')
    issuer.answer = [two]
    gateway.clock.advance(300_000)
    await expect.poll(() => idOf(gateway, old), PATIENTLY).toBe(ANONYMOUS)
  })

  test('unknown keys cause one fetch in five seconds, and those of other issuers none', async () => {
    const { issuer, gateway } = await startReady([one])
    await idOf(gateway, await two.sign({ iss: 'them' }))
    expect(issuer.fetches).toBe(1)
    for (let number = 0; number < 30; number++) await idOf(gateway, await makeKey(`k${number}`).sign())
    const early = await two.sign()
    expect([await idOf(gateway, early), issuer.fetches]).toEqual([ANONYMOUS, 2])
    issuer.answer = [one, two]
    gateway.clock.advance(5000)
    expect([await idOf(gateway, early), issuer.fetches]).toEqual(['jwt:ann', 3])
  })

  test.each([
    ['an error', 500],
    ['a web page', '<html>'],
    ['no keys', []],
    ['an endless answer', ' '.repeat(2 ** 21)],
  ])('the last good keys outlast %s, and a reload during it', async (_, answer) => {
    const { issuer, gateway } = await startReady([one])
    issuer.answer = answer
    gateway.clock.advance(300_000)
    await expect
      .poll(() => gateway.logs, PATIENTLY)
      .toMatchObject([{ message: expect.stringMatching(/keeping the last good keys/) }])
    expect(await idOf(gateway, await one.sign())).toBe('jwt:ann')
    const reloaded = enforce(issuer.policy, { previous: gateway.classifier })
    gateway.classifier.close()
    expect([reloaded.classifier.ready, await idOf(reloaded, await one.sign())]).toEqual([true, 'jwt:ann'])
  })

  test('a server that hangs holds a request with an unknown key for one second', async () => {
    const { issuer, gateway } = await startReady([one])
    issuer.answer = null
    const waiting = idOf(gateway, await two.sign())
    await expect.poll(() => issuer.fetches, PATIENTLY).toBe(2)
    expect(await idOf(gateway, await one.sign())).toBe('jwt:ann')
    gateway.clock.advance(1000)
    expect(await waiting).toBe(ANONYMOUS)
  })
})
