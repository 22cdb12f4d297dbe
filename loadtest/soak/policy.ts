import { PRIORITIES } from '../../src/policy/priority.ts'
import { CALLERS_BY_HEADER } from '../harness/gateway.ts'

export const MONTHLY_CALLS = 3

/** Each generation changes numbers and endpoints, so that a reload has real work to do. */
export function soakPolicy(urls: readonly string[], redis: string, generation: number): object {
  return {
    upstream: { url: urls, healthCheck: '/open' },
    upstreams: { grpc: { url: urls, protocol: 'h2' } },
    redis,
    callers: CALLERS_BY_HEADER,
    defaultTier: 'member',
    // No caller comes near these numbers, unless its leases or charges leak.
    tiers: { anonymous: { rate: 'deny' }, member: { rate: `${6000 + generation}/min`, concurrent: 40 } },
    endpoints: [
      ...PRIORITIES.map((priority): object => ({ match: `GET /${priority}/{id}`, priority })),
      { match: 'POST /upload/{id}', cost: 2 },
      { match: 'GET /events/{id}' },
      { match: 'GET /socket' },
      { match: 'POST /shop.Shop/*', upstream: 'grpc' },
      { match: 'GET /chat/{id}', holdSlot: true },
      { match: `GET /added-in-${generation}` },
    ],
    limits: {
      synced: { per: 'all', rate: '100000/s', sync: '100ms' },
      tokens: { match: '/chat/**', rate: '100000/min', cost: { reserve: 50, actual: 'body.usage.tokens' } },
      scarce: { match: '/scarce/**', per: 'all', rate: `${3 + (generation % 2)}/s`, algorithm: 'sliding-window' },
      paced: { match: '/paced/**', per: 'all', rate: '3/s', algorithm: 'leaky-bucket' },
      monthly: { match: '/monthly/**', rate: `${MONTHLY_CALLS}/month` },
      narrow: { match: '/narrow/**', per: 'all', concurrent: 2 },
    },
  }
}
