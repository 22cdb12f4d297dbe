import { basename } from 'node:path'
import type { Place } from '../../policy/errors.ts'
import type { Sample } from '../live/dashboard-state.ts'
import { OFFERED } from '../live/fates.ts'
import { diagnoseUpstream, type UpstreamFacts } from './diagnose-upstream.ts'
import { type Finding, worstFirst } from './finding.ts'
import { Traffic } from './traffic.ts'

/** How one gateway stands at one moment. */
export interface Facts {
  readonly unixMs: number
  readonly upstreams: readonly UpstreamFacts[]
  readonly unreadyReason: string | undefined
  readonly policyDigest: string
  /** Set while the last reload has failed. `place` is that of the file's first error. */
  readonly failedReload: { readonly place?: Place | undefined } | undefined
  readonly isRedisAway: boolean
  /** When Redis was last found emptied. */
  readonly redisLostUnixMs: number | undefined
  readonly hasStaleKeyList: boolean
  /** When the access log last dropped a line. */
  readonly logDroppedUnixMs: number | undefined
}

/** As long as SpillwayRedisDataLost and SpillwayAccessLogDropped fire. */
const LOSS_MATTERS_MS = 15 * 60_000

export function reloadFailed(policyDigest: string, place?: Place): Finding {
  return {
    kind: 'reload-failed',
    severity: 'warn',
    title: place
      ? `The policy has an error at line ${place.line} of ${basename(place.file)}`
      : 'A policy reload failed',
    detail: `The last good policy, ${policyDigest}, is still in force. Fix this before a gateway restarts.`,
  }
}

export function notReady(reason = 'its /readyz says why'): Finding {
  return { kind: 'not-ready', severity: 'warn', title: 'A gateway is not ready', detail: `Reason: ${reason}.` }
}

function redisAway(recent: Traffic): Finding {
  const denied = recent.byClass(['store_unavailable'], OFFERED)
  const effect = denied
    ? `Limits with onStoreFailure: deny answer 503 to ${denied} requests.`
    : 'Each gateway counts quotas alone, so callers may get more than their limit.'
  const requests = recent.count(['store_unavailable'])
  return { kind: 'redis-away', severity: 'bad', requests, title: 'Redis is away', detail: effect }
}

const REDIS_LOST: Finding = {
  kind: 'redis-lost',
  severity: 'warn',
  title: 'Redis lost its data',
  detail:
    'It was flushed, or came back empty. Gateways put back the long quotas that they knew. The rest are full again.',
}

const KEY_LIST_STALE: Finding = {
  kind: 'key-list-stale',
  severity: 'warn',
  title: 'A key list is out of date',
  detail: 'Its URL has not renewed it, so revoked keys still work and new ones do not.',
}

const ACCESS_LOG_DROPPED: Finding = {
  kind: 'access-log-dropped',
  severity: 'warn',
  title: 'The access log has lost lines',
  detail: 'Standard output was blocked or broken, so usage that is summed from the log will be too low.',
}

function gatewayFull(recent: Traffic): Finding {
  return {
    kind: 'gateway-full',
    requests: recent.count(['shed_gateway']),
    severity: 'bad',
    title: 'A gateway is overloaded',
    detail: `Its own CPU is full, so add gateways. Shed: ${recent.byClass(['shed_gateway'], OFFERED)}.`,
  }
}

/** All that is wrong on one gateway, the worst first. */
export function diagnose(facts: Facts): Finding[] {
  const {
    unixMs,
    upstreams,
    unreadyReason,
    failedReload,
    redisLostUnixMs = -Infinity,
    logDroppedUnixMs = -Infinity,
  } = facts
  const recent = Traffic.recent(...upstreams.map(({ samples }): readonly Sample[] => samples))
  const findings = upstreams.flatMap(diagnoseUpstream)
  if (recent.count(['shed_gateway']) > 0) findings.push(gatewayFull(recent))
  if (facts.isRedisAway) findings.push(redisAway(recent))
  if (unixMs - redisLostUnixMs < LOSS_MATTERS_MS) findings.push(REDIS_LOST)
  if (facts.hasStaleKeyList) findings.push(KEY_LIST_STALE)
  if (unixMs - logDroppedUnixMs < LOSS_MATTERS_MS) findings.push(ACCESS_LOG_DROPPED)
  if (failedReload) findings.push(reloadFailed(facts.policyDigest, failedReload.place))
  if (unreadyReason !== undefined) findings.push(notReady(unreadyReason))
  return findings.sort(worstFirst)
}
