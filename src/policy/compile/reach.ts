import { excludes, implies } from '../matching/condition.ts'
import { coversHost } from '../matching/host.ts'
import { commonPaths, OTHER } from '../matching/overlap.ts'
import { coversMethod, EVERYTHING, type Pattern } from '../matching/pattern.ts'
import { type Route, Router } from '../matching/router.ts'
import type { Endpoint, Limit, Policy, Terms, Tier } from '../model.ts'
import { capacityOf, costFor, isDenial, termsFor } from '../terms.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

/** A request that a limit really applies to. */
interface Example {
  readonly method: string
  readonly route: Route
}

/** Each limit is tried on each endpoint that it may overlap, so the work can be the square of the file's size. */
const MAX_PAIRS = 2_000_000
/** What the router builds for a pair when few patterns overlap, with room to spare. */
const BUILT_PER_PAIR = 12
/** To look through this many of a route's limits takes as long as to try one pair. */
const LIMITS_PER_PAIR = 100

/** Checks each limit against the requests that it can meet: that there are some, and that their costs can fit. */
export function checkReach(draft: Draft, policy: Policy): void {
  const router = new Router(policy, Infinity)
  const index = new EndpointIndex(policy)
  const work = { pairs: 0 }
  for (const limit of policy.limits) {
    const path = [limit.isTier ? 'tiers' : 'limits', limit.name]
    if (!draft.isWhole(path)) continue
    const examples = examplesOf(limit, index, router, work)
    if (examples === undefined) {
      const most = `the limit of ${MAX_PAIRS.toLocaleString('en')} overlaps between patterns`
      draft.error(path, `here the policy passes ${most}; merge endpoints, or give limits a narrower match`, 'key')
      return
    }
    checkCosts(draft, path, limit, examples)
    if (limit.isTier || !draft.isWhole(['endpoints'])) continue
    checkParams(draft, path, limit, examples)
    const name = `limit "${limit.name}"`
    if (examples.length === 0) draft.warn(path, `${name} matches nothing: its requests are all excepted or exempt`)
    else if (limit.terms.size === 0 && limit.overrides.size === 0) draft.warn(path, `${name} limits no tier`)
    else if (
      limit.match &&
      policy.endpoints.length > 0 &&
      examples.every(({ route }): boolean => route.endpoints.length === 0)
    ) {
      draft.warn(path, `${name} matches no endpoint; check its spelling, or list its path under endpoints`)
    }
  }
}

/** Finds the endpoints that a pattern may overlap without comparing every limit with every endpoint. */
class EndpointIndex {
  readonly #all: readonly Endpoint[]
  /** For each position, the endpoints by their literal there; under undefined, those that accept any. */
  readonly #byPosition = new Map<number, Map<string | undefined, Endpoint[]>>()

  constructor({ endpoints, unmatched }: Policy) {
    this.#all = [...endpoints, unmatched]
  }

  candidates({ segments }: Pattern): readonly Endpoint[] {
    let fewest: (readonly Endpoint[])[] = [this.#all]
    const total = (lists: typeof fewest): number => lists.reduce((sum, { length }): number => sum + length, 0)
    for (const [position, literal] of segments.entries()) {
      if (literal === undefined) continue
      const groups = this.#groupsAt(position)
      const lists = [groups.get(literal) ?? [], groups.get(undefined) ?? []]
      if (total(lists) < total(fewest)) fewest = lists
    }
    return fewest.flat()
  }

  #groupsAt(position: number): Map<string | undefined, Endpoint[]> {
    const known = this.#byPosition.get(position)
    if (known) return known
    const groups = new Map<string | undefined, Endpoint[]>()
    for (const endpoint of this.#all) {
      const literal = endpoint.pattern?.segments[position]
      if (!groups.get(literal)?.push(endpoint)) groups.set(literal, [endpoint])
    }
    this.#byPosition.set(position, groups)
    return groups
  }
}

/**
 * Builds a request for each endpoint that the limit's patterns overlap, and asks the router what becomes of it.
 * Undefined once the policy has taken too much work.
 */
function examplesOf(
  limit: Limit,
  index: EndpointIndex,
  router: Router,
  work: { pairs: number },
): Example[] | undefined {
  const examples: Example[] = []
  for (const pattern of limit.match ?? [EVERYTHING]) {
    for (const candidate of index.candidates(pattern)) {
      const { pattern: other = EVERYTHING, host = '' } = candidate
      if (Math.max(++work.pairs, router.built / BUILT_PER_PAIR) > MAX_PAIRS) return undefined
      const methods = new Set([
        pattern.method ?? other.method ?? OTHER,
        other.method ?? OTHER,
        ...limit.costByMethod.keys(),
      ])
      for (const segments of commonPaths(pattern, other)) {
        for (const method of methods) {
          if (!coversMethod(pattern, method) || !coversMethod(other, method)) continue
          const route = router.route(method, coversHost(limit.host, host) ? host : (limit.host as string), segments)
          work.pairs += route.limits.length / LIMITS_PER_PAIR
          const applies = route.limits.some((match): boolean => match.limit === limit)
          const endpoint = applies && endpointFor(limit, candidate, route)
          if (endpoint && !endpoint.exempt)
            examples.push({ method, route: endpoint === route.endpoint ? route : { ...route, endpoint } })
        }
      }
    }
  }
  return examples
}

/** The endpoint of a request on this route that meets the `when` of both, and no more. Undefined if none can. */
function endpointFor(limit: Limit, candidate: Endpoint, route: Route): Endpoint | undefined {
  if (!route.isConditional) return route.endpoint
  if (excludes(limit.when, candidate.when)) return undefined
  const both = [...limit.when, ...candidate.when]
  return route.endpoints.find(({ when }): boolean => implies(both, when)) ?? route.endpoint
}

function checkCosts(draft: Draft, path: Path, limit: Limit, examples: readonly Example[]): void {
  const costOf = ({ method, route }: Example): number => costFor(limit, method, route.endpoint)
  const dearestFirst = examples.toSorted((a, b): number => costOf(b) - costOf(a))
  const reported = new Set<Terms>()
  for (const [callerId, byTier] of [['', limit.terms] as const, ...limit.overrides]) {
    for (const [tier, terms] of byTier) {
      const capacity = terms.rule ? capacityOf(terms.rule) : Infinity
      if (reported.has(terms) || dearestFirst.length === 0 || costOf(dearestFirst[0] as Example) <= capacity) continue
      const example = dearestFirst.find(({ route }): boolean => !isDenied(route, tier, callerId))
      if (example === undefined || costOf(example) <= capacity) continue
      reported.add(terms)
      const { name, line } = example.route.endpoint
      const isOwnCost = limit.cost !== undefined || limit.costByMethod.has(example.method)
      const what = isOwnCost || line === undefined ? 'a request' : `${name} (line ${line})`
      const holder = callerId ? ` for ${callerId}` : terms.pool && ` for tier ${tier.name}`
      const where = `${limit.isTier ? 'tier' : 'limit'} "${limit.name}", which holds at most ${capacity}${holder}`
      const bound = terms.rule?.algorithm === 'token-bucket' ? 'burst' : 'rate'
      const remedy = `raise its ${bound}, lower the cost, or refuse those requests with a limit of rate: deny`
      draft.error(path, `${what} costs ${costOf(example)} and can never fit ${where}; ${remedy}`, 'key')
    }
  }
}

function isDenied({ limits, endpoint }: Route, tier: Tier, callerId: string): boolean {
  return limits.some(
    ({ limit }): boolean =>
      isDenial(termsFor(limit, tier, callerId)) && !limit.shadow && implies(endpoint.when, limit.when),
  )
}

function checkParams(draft: Draft, path: Path, limit: Limit, examples: readonly Example[]): void {
  const patterns = [
    ...(limit.match ?? []),
    ...examples.map(({ route }): Pattern => route.endpoint.pattern ?? EVERYTHING),
  ]
  const known = new Set(patterns.flatMap(({ params }): string[] => [...params.keys()]))
  for (const [position, part] of limit.per.entries()) {
    if (part.kind !== 'param' || known.has(part.name)) continue
    const choices = [...known].map((name): string => `param.${name}`)
    const hint = choices.length > 0 ? `expected ${choices.slice(0, 10).join(' or ')}` : 'add it to match'
    draft.error([...path, 'per', position], `no pattern of this limit has {${part.name}}; ${hint}`)
  }
}
