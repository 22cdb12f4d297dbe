import { resolve } from 'node:path'
import type { Policy, Rule, Tier } from '../model.ts'
import { NO_UPSTREAM } from '../own-routes.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import { compileCallers } from './callers.ts'
import { compileRedis, compileServer, compileUpstream, compileUpstreams, DEFAULT_UPSTREAM } from './connections.ts'
import type { Draft, Findings } from './draft.ts'
import { builtInEndpoint, compileEndpoints } from './endpoints.ts'
import { compileLimits, PREFLIGHT_LIMIT } from './limits.ts'
import { compileOverrides } from './overrides.ts'
import { checkReach } from './reach.ts'
import { ruleMaker } from './rules.ts'

const ANONYMOUS = 'anonymous'
/** No policy can give an upstream this name. */
const SELF = '(self)'

/** Fills in defaults and resolves names. The result is sound only if the draft reported nothing. */
export function compilePolicy(draft: Draft, written: WrittenPolicy, findings: Findings): Policy {
  // A file that is being written may be empty for a moment, and must not lift every limit.
  if (Object.keys(written).length === 0 && draft.isWhole([])) draft.error([], NO_UPSTREAM)
  const own = compileUpstream(draft, [], SELF, undefined)
  const self = { ...own, shared: false, maxStreams: written.server?.maxStreams ?? own.maxStreams }
  const hasUpstream = written.upstream !== undefined || !draft.isWhole(['upstream'])
  const defaultUpstream = hasUpstream ? compileUpstream(draft, ['upstream'], DEFAULT_UPSTREAM, written.upstream) : self
  const upstreams = compileUpstreams(draft, written, defaultUpstream)
  const { tiers, anonymousTier, defaultTier } = compileTiers(draft, written)
  const callers = compileCallers(draft, written, written.tiers || draft.isWhole(['tiers']) ? tiers : undefined)
  const limits = compileLimits(draft, written, tiers, compileOverrides(draft, written, callers))
  const policy: Policy = {
    upstreams,
    defaultUpstream,
    self,
    redis: compileRedis(draft, written.redis),
    stateFile: written.stateFile && resolve(draft.locate(written.stateFile)),
    server: compileServer(draft, written),
    corsOrigins: new Set(written.cors?.origins),
    trustedProxies: written.trustedProxies?.filter((range): range is NonNullable<typeof range> => !!range) ?? [],
    callers,
    tiers,
    anonymousTier,
    defaultTier,
    endpoints: compileEndpoints(draft, written, upstreams),
    unmatched: builtInEndpoint('(unmatched)'),
    preflight: { endpoint: builtInEndpoint('(preflight)'), rule: limits.length > 0 ? preflightRule() : undefined },
    limits,
    shedding: { status: written.shedding?.status === '429' ? 429 : 503, shadow: written.shedding?.shadow ?? false },
    jitterMs: written.retryAfter?.jitter,
    warnings: findings.warnings,
    // Last, once every file has been read.
    files: [...findings.files],
    digest: findings.digest.digest('hex').slice(0, 12),
  }
  checkReach(draft, policy)
  return policy
}

function compileTiers(draft: Draft, written: WrittenPolicy): Pick<Policy, 'tiers' | 'anonymousTier' | 'defaultTier'> {
  const tiers = new Map<string, Tier>()
  for (const [name, settings] of Object.entries(written.tiers ?? {})) {
    const path = ['tiers', name]
    draft.checkName(path, 'tier')
    const { maxPriority = 'critical', trustPriority = false } = settings ?? {}
    tiers.set(name, { name, maxPriority, trustPriority, line: draft.line(path) })
  }
  if (tiers.size > 0 && !tiers.has(ANONYMOUS)) {
    const example = 'anonymous: { rate: 60/min }'
    draft.error(['tiers'], `tiers must define anonymous, for requests that name no caller; add ${example}`, 'key')
  }
  const anonymousTier = tiers.get(ANONYMOUS) ?? {
    name: ANONYMOUS,
    maxPriority: 'critical',
    trustPriority: false,
    line: undefined,
  }
  tiers.set(ANONYMOUS, anonymousTier)
  const defaultName = written.defaultTier ?? ANONYMOUS
  if (!tiers.has(defaultName) && (written.tiers || draft.isWhole(['tiers']))) {
    draft.unknownName(['defaultTier'], 'tier', defaultName, tiers.keys())
  }
  return { tiers, anonymousTier, defaultTier: tiers.get(defaultName) ?? anonymousTier }
}

/** Room for an office of browsers behind one address. */
function preflightRule(): Rule {
  return ruleMaker(PREFLIGHT_LIMIT, {})({}, { amount: 1200, periodMs: 60_000, months: undefined })
}
