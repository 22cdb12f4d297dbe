import { hasPart, isOnlyPer, isOwnedByOrg } from '../../engine/classify/counter-names.ts'
import { describePer } from '../../policy/describe.ts'
import type { Limit, Policy } from '../../policy/model.ts'
import type { RefusalGroup, SharedLimit } from '../../telemetry/reports.ts'
import { isKnownForOrg, limitsByOrg } from './named-counters.ts'

const toShared = (limit: Limit): SharedLimit => ({ limit: limit.name, per: describePer(limit) })

/** The limits that refused a caller on counters that are not its own, and so are neither listed nor reset with it. */
export function sharedLimitsAmong(refusals: readonly RefusalGroup[], caller: string, policy: Policy): SharedLimit[] {
  const tripped = new Set(
    refusals.flatMap(({ reason, limits }): readonly string[] => (reason === 'quota' ? limits : [])),
  )
  const isOwn = (limit: Limit): boolean =>
    hasPart(limit, 'caller') || (caller.startsWith('ip:') && !limit.prefix && isOnlyPer(limit, 'ip'))
  return policy.limits.filter((limit): boolean => tripped.has(limit.name) && !isOwn(limit)).map(toShared)
}

/** The limits whose counters of an organisation can be found only by their whole key. */
export function unlistedForOrg(policy: Policy): SharedLimit[] {
  return limitsByOrg(policy)
    .filter((limit): boolean => !isKnownForOrg(limit) && !isOwnedByOrg(limit))
    .map(toShared)
}
