import { z } from 'zod'
import { parseAddressRange } from '../address-ranges.ts'
import {
  choice,
  demand,
  duration,
  fields,
  filePath,
  headerName,
  list,
  matching,
  NAME,
  NAME_RULE,
  oneOrMany,
  scalar,
  secret,
  text,
} from './fields.ts'

export const SECRET_ALGORITHMS = ['HS256', 'HS384', 'HS512'] as const
export const PUBLIC_KEY_ALGORITHMS = [
  ...['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
  ...['ES256', 'ES384', 'ES512', 'EdDSA', 'Ed25519'],
] as const

export const addressRange = scalar('an address or a range, such as 10.0.0.0/8', parseAddressRange)

const sourceName = matching(NAME_RULE, NAME).optional().describe("What its callers' ids start with. Default: its kind.")

export const keyListSchema = list(
  fields({
    id: matching('one line of up to 256 characters', /^.{1,256}$/),
    tier: text.optional(),
    org: text.optional(),
    key: secret.optional(),
    sha256: matching("the key's SHA-256 digest, as 64 hex digits", /^[\da-f]{64}$/i, { secret: true }).optional(),
  }),
  'a list of { id, tier, key }',
)

function parseKeySetLocation(written: string): URL | string {
  demand(written !== '')
  if (!written.includes('://')) return written
  demand(/^https?:/i.test(written) && URL.canParse(written))
  const url = new URL(written)
  demand(url.username === '' && url.password === '', 'expected no credentials in the URL')
  return url
}

export const callerSourceSchema = fields({
  name: sourceName,
  apiKey: fields({
    name: sourceName,
    header: headerName.optional().describe('Default: x-api-key.'),
    keys: z.union([keyListSchema, filePath]).describe('A list of keys, or the path of a YAML file that holds one.'),
  }).optional(),
  jwt: fields({
    name: sourceName,
    header: headerName.optional().describe('Default: authorization.'),
    jwks: scalar('an http or https URL, or the path of a file', parseKeySetLocation, { secret: true }).optional(),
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
