import { createHmac } from 'node:crypto'
import { PRIORITIES } from '../../src/policy/priority.ts'
import { CALLER_HEADER, CALLERS_BY_HEADER } from '../harness/gateway.ts'
import { times } from '../harness/statistics.ts'
import type { Call } from '../load/clients.ts'

export interface Workload {
  readonly endpoints: number
  readonly callers: number
  readonly limits: number
  /** More than one makes Redis a Cluster. */
  readonly shards: number
  readonly identity: 'header' | 'apiKey' | 'jwt'
  /** How many calls each caller may make before it is refused. */
  readonly allowance: number
  readonly accessLog: boolean
  /** The upstream's. */
  readonly protocol: 'http1' | 'h2'
}

export const BASE: Workload = {
  endpoints: 10,
  callers: 1000,
  limits: 1,
  shards: 1,
  identity: 'header',
  allowance: 100_000_000,
  accessLog: false,
  protocol: 'http1',
}

export const ANSWER = JSON.stringify({ id: 42, name: 'Watering can', priceCents: 1299, inStock: true })

const JWT_SECRET = 'a secret for this benchmark, and for nothing else'
/** A prime, so that successive calls are for distant endpoints. */
const ENDPOINT_STRIDE = 7919

const keyOf = (caller: number): string => `key-${String(caller).padStart(32, '0')}`

function tokenOf(caller: number): string {
  const parts = [{ alg: 'HS256' }, { sub: `caller-${caller}`, exp: Math.floor(Date.now() / 1000) + 86_400 }]
  const signed = parts.map((part): string => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')
  return `${signed}.${createHmac('sha256', JWT_SECRET).update(signed).digest('base64url')}`
}

function callerSources({ identity, callers }: Workload): object[] {
  if (identity === 'header') return CALLERS_BY_HEADER
  if (identity === 'jwt') return [{ jwt: { secret: JWT_SECRET, id: 'sub' } }]
  const keys = times(callers, (caller): object => ({ id: `caller-${caller}`, tier: 'member', key: keyOf(caller) }))
  return [{ apiKey: { header: 'x-api-key', keys } }]
}

/** Everything is on: identity, exact quotas in Redis, adaptive shedding, metrics and the RateLimit fields. */
export function policyOf(workload: Workload, upstream: string, redisUrl: string): object {
  const { endpoints, limits, shards, allowance, accessLog, protocol } = workload
  const rate = `${allowance}/day`
  const further = [
    { rate, algorithm: 'fixed-window' },
    { rate, algorithm: 'sliding-window' },
    { rate, per: ['caller', 'endpoint'], algorithm: 'fixed-window' },
    { rate, per: 'all', algorithm: 'fixed-window' },
  ]
  return {
    upstream: { url: upstream, protocol },
    server: { accessLog },
    // A timeout would have it count in memory, which is less work than the one being measured.
    redis: { ...(shards > 1 ? { cluster: [redisUrl] } : { url: redisUrl }), timeout: '5s' },
    callers: callerSources(workload),
    defaultTier: 'member',
    // The slow refill keeps every counter alive. A caller that goes unrecognised is denied, which fails the run.
    tiers: { anonymous: { rate: 'deny' }, member: { rate: '1/day', burst: allowance } },
    endpoints: times(endpoints, (index): object => ({
      match: `GET /v1/things${index}/{id}`,
      priority: PRIORITIES[index % PRIORITIES.length],
    })),
    limits: Object.fromEntries(further.slice(0, limits - 1).map((limit, index) => [`further-${index}`, limit])),
  }
}

/** The nth call. Callers take turns; with `header` identity, another `crowd` is a fresh set of them. */
export function callsOf(workload: Workload, crowd = 0): (index: number, endpoint?: number) => Call {
  const { endpoints, callers, identity } = workload
  const tokens = identity === 'jwt' ? times(callers, tokenOf) : []
  function credentials(caller: number): Record<string, string> {
    if (identity === 'jwt') return { authorization: `Bearer ${tokens[caller]}` }
    return identity === 'apiKey' ? { 'x-api-key': keyOf(caller) } : { [CALLER_HEADER]: `caller-${crowd}-${caller}` }
  }
  return (index, endpoint = (index * ENDPOINT_STRIDE) % endpoints): Call => ({
    method: 'GET',
    path: `/v1/things${endpoint}/${index}`,
    headers: credentials(index % callers),
  })
}

export function textOf({ method, path, headers }: Call): string {
  let text = `${method} ${path} HTTP/1.1\r\nhost: bench\r\n`
  for (const name in headers) text += `${name}: ${headers[name]}\r\n`
  return `${text}\r\n`
}
