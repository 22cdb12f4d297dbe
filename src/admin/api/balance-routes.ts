import type { FastifyInstance } from 'fastify'
import type { Log } from '../../log.ts'
import { bannedBy, isBan } from '../../quota/bans.ts'
import type { Counter, Selection } from '../../quota/store.ts'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import { mergeRecords } from '../../telemetry/refusals/refusal-summary.ts'
import type { Ban, CallerReport, KeyReport, ResetReport, Scope, Standing } from '../../telemetry/reports.ts'
import type { Fleet } from '../fleet/fleet.ts'
import { ApiError } from './api-error.ts'
import { resolveCaller, resolveOrg, tierInPolicy } from './caller-id.ts'
import { countersOfKey, countersOfOrg } from './named-counters.ts'
import { sharedLimitsAmong, unlistedForOrg } from './shared-limits.ts'

interface Sources {
  readonly view: GatewayView
  readonly fleet: Fleet
  readonly log: Log
}

/** A wildcard, because an id may hold slashes, as an IPv6 network does. */
type CallerRoute = { Params: { '*': string } }
type KeyRoute = { Params: { limit: string }; Querystring: { key: string[] } }

const KEY_QUERY = { type: 'object', properties: { key: { type: 'array', items: { type: 'string' }, default: [] } } }

/** Reads and resets the counters of a caller, of an organisation, or of one key of a limit. */
export function addBalanceRoutes(api: FastifyInstance, { view, fleet, log }: Sources, sinceUnixMs: () => number): void {
  const inspect = (selection: Selection): Promise<Standing> =>
    view
      .quotas()
      .inspect(selection)
      .then(standingOf, (): Standing => ({ balances: null, bans: null }))

  const reset = async (selection: Selection): Promise<Scope> => {
    const scope = fleet.scope()
    try {
      await view.quotas().reset(selection)
    } catch {
      throw new ApiError(503, 'Redis is unavailable, so the reset was not confirmed. Try again when it is back.')
    }
    return scope
  }

  api.get<CallerRoute>('/callers/*', async (request): Promise<CallerReport> => {
    const policy = view.policy()
    const org = resolveOrg(request.params['*'], policy)
    const caller = org === undefined ? resolveCaller(request.params['*'], policy) : `org:${org}`
    const [standing, [scope, records]] = await Promise.all([
      inspect(org === undefined ? caller : countersOfOrg(org, policy)),
      fleet.recordsOf(caller),
    ])
    const { tier, refused = 0, shadowRefused = 0, recent = [] } = mergeRecords(records) ?? {}
    return {
      ...scope,
      caller,
      org,
      tier: tierInPolicy(caller, policy) ?? tier,
      ...standing,
      sinceUnixMs: sinceUnixMs(),
      refused,
      shadowRefused,
      refusals: recent,
      sharedLimits: org === undefined ? sharedLimitsAmong(recent, caller, policy) : unlistedForOrg(policy),
    }
  })

  api.delete<CallerRoute>('/callers/*', async (request): Promise<ResetReport> => {
    const policy = view.policy()
    const org = resolveOrg(request.params['*'], policy)
    const caller = org === undefined ? resolveCaller(request.params['*'], policy) : `org:${org}`
    const scope = await reset(org === undefined ? caller : countersOfOrg(org, policy))
    log.info({ caller, operatorAddress: request.ip }, 'caller reset')
    if (org !== undefined) return { ...scope, caller, org, sharedLimits: unlistedForOrg(policy) }
    const [, records] = await fleet.recordsOf(caller)
    return { ...scope, caller, sharedLimits: sharedLimitsAmong(mergeRecords(records)?.recent ?? [], caller, policy) }
  })

  api.route<KeyRoute>({
    method: ['GET', 'DELETE'],
    url: '/limits/:limit',
    schema: { querystring: KEY_QUERY },
    async handler({ method, params: { limit }, query, ip }): Promise<KeyReport> {
      const counters = countersOfKey(limit, query.key, view.policy())
      // A reset answers with what it found, which shows a misspelt key for what it is.
      const standing = await inspect(counters)
      if (method !== 'DELETE') return { ...fleet.scope(), limit, ...standing }
      const scope = await reset(counters)
      // Without the key, which may be a secret.
      log.info({ limit, operatorAddress: ip }, 'key reset')
      return { ...scope, limit, ...standing }
    },
  })
}

function standingOf(counters: readonly Counter[]): Standing {
  const bans = counters.filter(({ limit }): boolean => isBan(limit))
  return {
    balances: counters.filter(({ limit }): boolean => !isBan(limit)),
    bans: bans.map((ban): Ban => ({ limit: bannedBy(ban), subject: ban.subject, endsInMs: ban.fullInMs })),
  }
}
