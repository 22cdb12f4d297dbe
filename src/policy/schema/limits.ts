import { z } from 'zod'
import { FIELDS, HEADER_NAME, parseFieldName } from '../matching/condition.ts'
import { parsePattern } from '../matching/pattern.ts'
import type { KeyPart } from '../model.ts'
import { nearest } from '../text/wording.ts'
import { actualCosts } from './actual-cost.ts'
import { hostSchema } from './connections.ts'
import {
  amount,
  choice,
  count,
  demand,
  duration,
  fields,
  flag,
  matching,
  named,
  numeric,
  oneOrMany,
  positiveAmount,
  priority,
  scalar,
} from './fields.ts'
import { timeZone } from './time-zone.ts'
import { parseBanMs, parseDurationMs, parseRate } from './units.ts'

const PER = 'caller, org, ip, endpoint, all, param.NAME, header.NAME, query.NAME, cookie.NAME or body.PATH'
const PLAIN_PARTS = ['caller', 'org', 'ip', 'endpoint', 'all'] as const
const NAMED_PARTS = ['param', 'header', 'query', 'cookie', 'body'] as const

function parseKeyPart(written: string): KeyPart {
  const [first = '', ...rest] = written.split('.')
  const name = rest.join('.')
  const isFirst = (kind: string): boolean => kind === first.toLowerCase()
  const plain = PLAIN_PARTS.find(isFirst)
  if (plain && rest.length === 0) return { kind: plain }
  const kind = NAMED_PARTS.find(isFirst)
  const guess = kind ? undefined : nearest(first, name ? NAMED_PARTS : PLAIN_PARTS)
  demand(kind && name, guess && `expected ${PER}; did you mean "${[guess, ...rest].join('.')}"?`)
  demand(kind !== 'header' || HEADER_NAME.test(name))
  if (kind === 'cookie' || kind === 'body') return { ...parseFieldName(written), kind }
  return { kind, name: kind === 'param' ? name : name.toLowerCase() }
}

function parseStatuses(written: string): number[] {
  demand(/^[1-5](\d\d|xx)$/i.test(written))
  if (!/x/i.test(written)) return [Number(written)]
  return Array.from({ length: 100 }, (_, offset): number => Number(written[0]) * 100 + offset)
}

function parseSync(written: string): number | 'exact' {
  if (written.toLowerCase() === 'exact') return 'exact'
  demand(/^\d/.test(written))
  const intervalMs = parseDurationMs(written)
  demand(intervalMs > 0)
  return intervalMs
}

function byTier<T>(value: z.ZodType<T>): z.ZodType<T | Map<string, T | undefined>> {
  const map = named(value, 'a map by tier').transform((all): Map<string, T | undefined> => new Map(Object.entries(all)))
  return z.union([value, map])
}

function prefixLength(most: number): z.ZodType<number> {
  const parse = (written: string): number => Number(/^\/?(\d+)$/.exec(written)?.[1])
  return numeric(`a prefix length from 0 to ${most}`, parse, (bits): boolean => bits <= most)
}

export const patterns = oneOrMany(scalar('a pattern such as GET /users/{id}', parsePattern))

const conditionValue = matching('a value, a list of values, or "*" for any', /./, {
  json: { type: ['string', 'number', 'boolean'] },
})
export const when = named(oneOrMany(conditionValue), 'a map such as { query.s: "*" }')
  .meta({ propertyNames: { pattern: '^(query|header|cookie|body)\\..|^graphql\\.field$' } })
  .optional()
  .describe(`Only requests for which every entry holds. Its keys are ${FIELDS}.`)

const rate = scalar('a rate such as 600/min', parseRate)
const statuses = oneOrMany(
  scalar('a status such as 401, or a class such as 2xx', parseStatuses, { json: { type: ['number', 'string'] } }),
)
const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'QUERY']
const methodCosts = Object.fromEntries(
  [...METHODS, ...METHODS.map((method): string => method.toLowerCase())].map(
    (method): [string, z.ZodOptional<typeof amount>] => [method, amount.optional()],
  ),
)
const costMap = fields({
  default: amount.optional(),
  reserve: amount.optional().describe('Charged on entry, then corrected to `actual`.'),
  actual: actualCosts
    .optional()
    .describe('Where the response gives the cost. Of a list, the first that is present counts.'),
  ...methodCosts,
})

const numbers = {
  rate: rate.optional().describe('N/PERIOD, unlimited or deny.'),
  burst: positiveAmount.optional().describe("A token bucket's size. Default: N."),
  concurrent: count.optional().describe('Requests in flight for each key, across the fleet.'),
  maxDelay: duration
    .optional()
    .describe('How long a request may wait for room. Default: 0s, and 1s in a leaky bucket.'),
}

const counting = {
  algorithm: choice(['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window']).optional(),
  align: choice(['clock', 'caller']).optional().describe('Where a fixed window starts. Default: clock.'),
  timeZone: timeZone.optional().describe('Whose midnights end a fixed window of whole days. Default: UTC.'),
  ban: scalar('a duration such as 1h', parseBanMs)
    .optional()
    .describe('How long a key stays refused once it is over the rate.'),
  except: patterns.optional().describe('Requests that this limit leaves alone.'),
  cost: z.union([amount, costMap]).optional().describe("Default: the endpoint's cost."),
  count: z
    .union([statuses, fields({ except: statuses })])
    .optional()
    .describe('Response statuses that keep the charge. Default: all, or those under 400 for tokens.'),
  sync: scalar('exact, or an interval such as 100ms', parseSync).optional().describe('exact, or an interval.'),
  onStoreFailure: choice(['local', 'allow', 'deny']).optional().describe('While Redis is away. Default: local.'),
  shadow: flag.optional().describe('Count and report, never refuse.'),
}

export const overrideSchema = fields(numbers)

export const tierSchema = fields({
  ...numbers,
  maxPriority: priority.optional().describe('The highest class that its callers get.'),
  trustPriority: flag.optional().describe('Whether its callers may raise their class.'),
  ...counting,
})

export const limitSchema = fields({
  match: patterns.optional().describe('Default: every request.'),
  host: hostSchema.optional().describe('Only requests for this host. *.example.com is every name under it.'),
  when,
  per: oneOrMany(scalar(PER, parseKeyPart)).optional().describe(`One or a list of ${PER}. Default: caller.`),
  prefix: fields({ v4: prefixLength(32).optional(), v6: prefixLength(128).optional() })
    .optional()
    .describe('The bits of an address that per: ip counts by. Default: v4 32, v6 64.'),
  ...numbers,
  rate: byTier(rate).optional().describe('N/PERIOD, unlimited, deny, or a map by tier.'),
  burst: byTier(positiveAmount).optional().describe("A token bucket's size, or a map by tier. Default: N."),
  concurrent: byTier(count).optional().describe('Requests in flight for each key, or a map by tier.'),
  ...counting,
})

export type WrittenLimit = z.output<typeof limitSchema>
export type WrittenNumbers = z.output<typeof overrideSchema>
