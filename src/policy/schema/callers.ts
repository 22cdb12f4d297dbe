import { z } from 'zod'
import { parseAddressRange } from '../address-ranges.ts'
import { HEADER_NAME } from '../matching/condition.ts'
import {
  choice,
  demand,
  duration,
  fields,
  headerName,
  list,
  matching,
  NAME,
  NAME_RULE,
  numeric,
  oneOrMany,
  scalar,
  secret,
  text,
} from './fields.ts'
import { parseDurationMs } from './units.ts'

export const SECRET_ALGORITHMS = ['HS256', 'HS384', 'HS512'] as const
export const PUBLIC_KEY_ALGORITHMS = [
  ...['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
  ...['ES256', 'ES384', 'ES512', 'EdDSA', 'Ed25519'],
] as const

export const addressRange = scalar('an address or a range, such as 10.0.0.0/8', parseAddressRange)

const sourceName = matching(NAME_RULE, NAME).optional().describe("What its callers' ids start with. Default: its kind.")

export const keySchema = fields({
  id: matching('one line of up to 256 characters', /^.{1,256}$/),
  tier: text.optional(),
  org: text.optional(),
  key: secret.optional(),
  sha256: matching("the key's SHA-256 digest, as 64 hex digits", /^[\da-f]{64}$/i, { secret: true }).optional(),
})

function parseUrl(written: string): URL {
  demand(/^https?:/i.test(written) && URL.canParse(written))
  const url = new URL(written)
  demand(url.username === '' && url.password === '', 'expected no credentials in the URL')
  return url
}

function parseLocation(written: string): URL | string {
  demand(/^.+$/.test(written))
  return written.includes('://') ? parseUrl(written) : written
}

function byLowerCaseName(headers: Record<string, string>, context: z.RefinementCtx): Record<string, string> {
  const entries = Object.entries(headers).map(([name, value]): [string, string] => [name.toLowerCase(), value])
  if (!entries.every(([name]): boolean => HEADER_NAME.test(name))) {
    context.issues.push({
      code: 'custom',
      input: headers,
      message: 'expected header names, as in { authorization: … }',
    })
  }
  return Object.fromEntries(entries)
}

const location = scalar('an http or https URL, or the path of a file', parseLocation, { secret: true })
const headerValue = matching('one line of ASCII text', /^[\t -~]+$/, { secret: true })

export const keysSchema = z.union([
  list(keySchema, 'a list of { id, tier, key }'),
  location,
  fields({
    url: scalar('an http or https URL', parseUrl, { secret: true }),
    every: numeric('a duration of 1s or more', parseDurationMs, (ms): boolean => ms >= 1000)
      .optional()
      .describe('How often the list is fetched. Default: 30s.'),
    headers: z
      .record(z.string(), headerValue, { error: 'a map of header names to values' })
      .transform(byLowerCaseName)
      .optional()
      .describe('Sent with each fetch.'),
  }),
])

export const callerSourceSchema = fields({
  name: sourceName,
  apiKey: fields({
    name: sourceName,
    header: headerName.optional().describe('Default: x-api-key.'),
    keys: keysSchema.describe('A list of keys, or the file or URL that holds one as YAML, JSON or CSV.'),
  }).optional(),
  jwt: fields({
    name: sourceName,
    header: headerName.optional().describe('Default: authorization, unless there is a cookie.'),
    cookie: matching('the name of a cookie', HEADER_NAME, { secret: true })
      .optional()
      .describe('The cookie that holds the token.'),
    jwks: location.optional(),
    secret: secret.optional(),
    algorithms: oneOrMany(choice([...SECRET_ALGORITHMS, ...PUBLIC_KEY_ALGORITHMS])).optional(),
    issuer: oneOrMany(text).optional(),
    audience: oneOrMany(text).optional(),
    leeway: duration.optional().describe("How far the issuer's clock may differ, for nbf and exp. Default: 60s."),
    id: text.optional().describe('The claim that names the caller. Default: sub.'),
    tier: text.optional().describe('The claim that names its tier.'),
    org: text.optional().describe('The claim that names its organisation.'),
  }).optional(),
  header: fields({
    name: sourceName,
    from: oneOrMany(addressRange).describe('The peers that may set these headers.'),
    id: headerName,
    tier: headerName.optional(),
    org: headerName.optional(),
  }).optional(),
  request: fields({
    name: sourceName,
    id: text.describe("Where an earlier Fastify plugin puts the caller's id on the request, such as user.id."),
    tier: text.optional(),
    org: text.optional(),
  }).optional(),
})
