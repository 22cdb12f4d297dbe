import type { z } from 'zod'
import { addressRange, callerSourceSchema } from './callers.ts'
import { corsSchema, hostSchema, redisSchema, serverSchema, upstreamSchema } from './connections.ts'
import { amount, choice, duration, fields, filePath, flag, list, named, priority, text, timeout } from './fields.ts'
import { limitSchema, overrideSchema, patterns, tierSchema, when } from './limits.ts'

const endpointSchema = fields({
  match: patterns.describe(
    '[METHOD ]/path, or a list of them. {name} is one segment, * any text in one, and ** any number.',
  ),
  host: hostSchema.optional().describe('Only requests for this host. *.example.com is every name under it.'),
  when,
  cost: amount.optional().describe('Tokens that a request spends. Default: 1.'),
  priority: priority.optional().describe('Its class. The lowest is shed first. Default: interactive.'),
  upstream: text.optional().describe('A name from `upstreams`. Default: that of the next broader match.'),
  timeout: timeout.optional().describe("In place of its upstream's timeout."),
  exempt: flag.optional().describe('No quota and no shedding.'),
  holdSlot: flag
    .optional()
    .describe(
      'Its streamed body is work: it is timed to its first byte, and counts toward concurrency.max until it ends.',
    ),
})

export const policySchema = fields({
  upstream: upstreamSchema
    .optional()
    .describe('The service to protect: a URL, a list of replicas, or a map. Optional in a Fastify service.'),
  upstreams: named(upstreamSchema, 'a map of upstreams by name').optional().describe('Further services by name.'),
  redis: redisSchema.optional().describe('Where quotas are counted. Empty or absent: in this process.'),
  stateFile: filePath
    .optional()
    .describe("Where long quotas are kept without Redis. Default: in the user's state directory."),
  server: serverSchema.optional().describe("The listener's TLS, limits and shutdown."),
  cors: corsSchema.optional().describe('Origins whose pages may read refusals.'),
  trustedProxies: list(addressRange, 'a list such as [10.0.0.0/8]')
    .optional()
    .describe("Whose X-Forwarded-* headers are believed. Default: nobody's."),
  callers: list(callerSourceSchema, 'a list of sources, each starting with "- "')
    .optional()
    .describe('The first source that names a caller wins.'),
  defaultTier: text.optional().describe('For a named caller whose tier is missing or unknown.'),
  tiers: named(tierSchema, 'a map of tiers by name').optional().describe("A tier's rate is a limit per caller."),
  endpoints: list(endpointSchema, 'a list of endpoints, each starting with "- "')
    .optional()
    .describe('The most specific match wins, whatever the order.'),
  limits: named(limitSchema, 'a map of limits by name')
    .optional()
    .describe("Every matching limit applies, on top of the tier's."),
  overrides: named(named(overrideSchema, 'a map by limit or tier name'), 'a map by caller id')
    .optional()
    .describe('Caller id, then limit or tier name, then its numbers.'),
  shedding: fields({
    status: choice(['503', '429']).optional(),
    shadow: flag.optional().describe('Report what would be shed, and shed nothing.'),
  }).optional(),
  retryAfter: fields({
    jitter: duration.optional().describe('A fixed spread. By default it grows with the crowd being refused.'),
  }).optional(),
})

export type WrittenPolicy = z.output<typeof policySchema>
