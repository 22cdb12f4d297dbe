import { CALLER_PREFIX } from '../address-ranges.ts'
import { type FieldName, isInBody } from '../matching/condition.ts'
import type { Limit, Terms, Tier } from '../model.ts'
import type { WrittenLimit, WrittenNumbers } from '../schema/limits.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import type { Path } from '../text/yaml-file.ts'
import { compileWhen } from './conditions.ts'
import { BY_TIER, isListed, ownCounter } from './counters.ts'
import type { Draft } from './draft.ts'
import { type Override, prefixesOf } from './overrides.ts'
import { checkAlgorithmSettings, compileCost, ruleMaker } from './rules.ts'

export const PREFLIGHT_LIMIT = 'cors-preflight'
const MAX_TERMS = 1_000_000

interface Definition {
  readonly name: string
  readonly path: Path
  readonly written: WrittenLimit
  /** The tiers that it can apply to. */
  readonly tiers: readonly Tier[]
  readonly isTier: boolean
}

export function compileLimits(
  draft: Draft,
  policy: WrittenPolicy,
  tiers: ReadonlyMap<string, Tier>,
  overrides: readonly Override[],
): Limit[] {
  const definitions: Definition[] = []
  for (const tier of tiers.values()) {
    const { name } = tier
    const written = policy.tiers?.[name] ?? {}
    definitions.push({ name, path: ['tiers', name], written, tiers: [tier], isTier: true })
  }
  for (const [name, written] of Object.entries(policy.limits ?? {})) {
    const path = ['limits', name]
    draft.checkName(path, 'limit')
    if (policy.tiers && tiers.has(name))
      draft.error(path, `the tier "${name}" has a limit of this name; use another`, 'key')
    if (written === undefined) continue
    if (policy.tiers || draft.isWhole(['tiers'])) checkTierNames(draft, path, written, tiers)
    definitions.push({ name, path, written, tiers: [...tiers.values()], isTier: false })
  }
  const overridesOf = new Map(definitions.map(({ name }): [string, Override[]] => [name, []]))
  for (const override of overrides) overridesOf.get(override.limitName)?.push(override)
  const limits: Limit[] = []
  let terms = 0
  for (const definition of definitions) {
    const own = overridesOf.get(definition.name) ?? []
    terms += definition.tiers.length * (1 + own.length)
    if (terms > MAX_TERMS) {
      const most = `${MAX_TERMS.toLocaleString('en')} allowances (each limit and override has one for each tier)`
      draft.error(definition.path, `here the policy passes the limit of ${most}`, 'key')
      break
    }
    checkDefinition(draft, definition)
    limits.push(compileLimit(draft, definition, own))
  }
  return limits.filter((limit): boolean => !limit.isTier || limit.terms.size > 0 || limit.overrides.size > 0)
}

function checkTierNames(draft: Draft, path: Path, written: WrittenLimit, tiers: ReadonlyMap<string, Tier>): void {
  for (const key of BY_TIER) {
    const value = written[key]
    for (const name of value instanceof Map ? value.keys() : []) {
      if (name === 'default' || tiers.has(name)) continue
      draft.unknownName([...path, key, name], 'tier', name, [...tiers.keys(), 'default'], 'key')
    }
  }
}

function checkDefinition(draft: Draft, { name, path, written, isTier }: Definition): void {
  if (name === PREFLIGHT_LIMIT)
    draft.error(path, `"${name}" is the built-in limit on preflights; use another name`, 'key')
  if (!draft.isWhole(path)) return
  checkAlgorithmSettings(draft, path, written, written)
  const idle = (['burst', 'algorithm', 'cost', 'count', 'ban'] as const).find(
    (key): boolean => written[key] !== undefined,
  )
  if (written.rate === undefined && !isTier && written.concurrent === undefined) {
    draft.error(path, `limit "${name}" needs a rate, such as rate: 600/min, or concurrent`, 'key')
  } else if (written.rate === undefined && idle !== undefined) {
    draft.error([...path, idle], `${idle} has no effect without a rate; add one, such as rate: 600/min`, 'key')
  }
  if (written.prefix && !written.per?.some(({ kind }): boolean => kind === 'ip')) {
    draft.error([...path, 'prefix'], 'prefix has no effect unless the limit counts by address; add per: ip', 'key')
  }
  if (written.per && written.per.length > 1 && written.per.some(({ kind }): boolean => kind === 'all')) {
    draft.error([...path, 'per'], 'all means one counter for everyone, so it cannot stand with other parts')
  }
}

function compileLimit(draft: Draft, definition: Definition, ownOverrides: readonly Override[]): Limit {
  const { name, path, written, tiers, isTier } = definition
  const makeRule = ruleMaker(name, written)
  const line = draft.line(path)

  const termsByTier = (override?: Override): Map<Tier, Terms> => {
    const byPool = new Map<string, Terms>()
    const terms = new Map<Tier, Terms>()
    for (const tier of tiers) {
      const numbers = overridden(numbersFor(written, tier), override?.numbers)
      const rate = typeof numbers.rate === 'object' ? numbers.rate : undefined
      if (!rate && numbers.rate !== 'deny' && numbers.concurrent === undefined) continue
      const pool = `${isListed(written, tier) ? tier.name : ''}${override ? `/${override.callerId}` : ''}`
      const shared = byPool.get(pool) ?? {
        rule: numbers.rate === 'deny' ? undefined : makeRule(numbers, rate),
        pool,
        counter: ownCounter(written, tier, override, rate !== undefined),
        line: override ? draft.line(override.path) : line,
      }
      byPool.set(pool, shared)
      terms.set(tier, shared)
    }
    return terms
  }

  const overrides = new Map<string, Map<Tier, Terms>>()
  for (const override of ownOverrides) {
    if (draft.isWhole(path)) checkAlgorithmSettings(draft, override.path, override.numbers, written)
    overrides.set(override.callerId, termsByTier(override))
  }
  const when = compileWhen(draft, [...path, 'when'], written.when)
  const bodyParts = (written.per ?? []).flatMap((part): FieldName | [] => (part.kind === 'body' ? part : []))
  if (!written.match && when.some(({ kind }): boolean => kind === 'graphql'))
    draft.warn(path, `limit "${name}" counts every request that may be a stored GraphQL query; add match: /graphql`)
  return {
    name,
    line,
    isTier,
    match: written.match,
    except: written.except ?? [],
    host: written.host,
    when,
    bodyFields: [...when.filter(isInBody), ...bodyParts],
    per: written.per ?? [{ kind: 'caller' }],
    prefix: written.prefix && { v4: written.prefix.v4 ?? CALLER_PREFIX.v4, v6: written.prefix.v6 ?? CALLER_PREFIX.v6 },
    ...compileCost(draft, [...path, 'cost'], written.cost),
    shadow: written.shadow ?? false,
    terms: termsByTier(),
    overrides,
    overriddenPrefixes: prefixesOf(ownOverrides),
  }
}

function numbersFor(written: WrittenLimit, tier: Tier): WrittenNumbers {
  const pick = <T>(value: T | Map<string, T | undefined>): T | undefined =>
    value instanceof Map ? (value.get(tier.name) ?? value.get('default')) : value
  const rate = pick(written.rate)
  // A tier that a map of rates leaves out skips the whole limit.
  if (rate === undefined && written.rate !== undefined) return { maxDelay: written.maxDelay }
  return { rate, burst: pick(written.burst), concurrent: pick(written.concurrent), maxDelay: written.maxDelay }
}

/** A burst belongs to the rate that it was written for, so a new rate does not inherit it. */
function overridden(numbers: WrittenNumbers, override: WrittenNumbers | undefined): WrittenNumbers {
  return override?.rate === undefined ? { ...numbers, ...override } : { ...numbers, burst: undefined, ...override }
}
