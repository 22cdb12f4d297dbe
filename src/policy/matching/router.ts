import type { Endpoint, Limit, Policy, Upstream } from '../model.ts'
import { RANK } from '../priority.ts'
import { byConditions } from './condition.ts'
import { coversHost, hostBreadth, normalizeHost } from './host.ts'
import { bySpecificity, coversMethod, EVERYTHING, fitsGlobs, type Pattern } from './pattern.ts'

/** What applies to a method and path. Routes are shared between requests. */
export interface Route {
  /** Whether the request's fields have a say. If so, `endpoint` and `upstream` are those for which no `when` holds. */
  readonly isConditional: boolean
  readonly endpoint: Endpoint
  /** Those that it may be for or take its upstream from, the most specific first. */
  readonly endpoints: readonly Endpoint[]
  readonly upstream: Upstream
  /** In the policy's order, for every tier. */
  readonly limits: readonly LimitMatch[]
  /** Every pattern that matches, whether of an endpoint, a `match` or an `except`. */
  readonly patterns: readonly Pattern[]
}

interface LimitMatch {
  readonly limit: Limit
  /** Where each `{name}` of the limit's own pattern stands in the path. */
  readonly params: ReadonlyMap<string, number>
}

type Role =
  | { readonly role: 'endpoint'; readonly pattern: Pattern; readonly endpoint: Endpoint }
  | { readonly role: 'match' | 'except'; readonly pattern: Pattern; readonly limit: Limit }

type Entry = Role & { readonly order: number }

/** The patterns that can still match after `depth` segments. */
interface State {
  readonly entries: readonly Entry[]
  readonly depth: number
  /** For each literal that some pattern has here: those patterns, until a request takes that step. */
  readonly byLiteral: Map<string, State | Entry[]>
  /** The patterns that accept any segment here. */
  readonly open: readonly Entry[]
  /** The patterns that match a path which ends here only if it fits their globs. */
  readonly globbed: readonly Entry[]
  otherwise: State | undefined
  /** By method, and by which of `globbed` fit. */
  readonly routes: Map<string, Route>
}

/** Overlapping patterns can multiply states. Past this size, in words, the router forgets them and starts again. */
const MAX_SIZE = 6_000_000
const STATE_SIZE = 80
const MATCH_SIZE = 6

/**
 * Matches all endpoints and limits at once, with one map look-up a segment however many there are.
 * It is a deterministic automaton over segments whose states are built when first reached. Globs are tried one by
 * one, on the paths that reach them.
 */
export class Router {
  readonly #entries: readonly Entry[]
  readonly #unmatched: Endpoint
  readonly #defaultUpstream: Upstream
  readonly #hosts = new Set<string>()
  readonly #methods = new Set<string>(['HEAD'])
  readonly #roots = new Map<string, State>()
  readonly #maxSize: number
  #built = 0
  #forgotten = 0

  constructor({ endpoints, limits, unmatched, defaultUpstream }: Policy, maxSize = MAX_SIZE) {
    this.#maxSize = maxSize
    this.#unmatched = unmatched
    this.#defaultUpstream = defaultUpstream
    const roles: Role[] = []
    for (const endpoint of endpoints) {
      if (endpoint.pattern) roles.push({ role: 'endpoint', pattern: endpoint.pattern, endpoint })
      if (endpoint.host) this.#hosts.add(endpoint.host)
    }
    for (const limit of limits) {
      if (limit.host) this.#hosts.add(limit.host)
      for (const pattern of limit.match ?? [EVERYTHING]) roles.push({ role: 'match', pattern, limit })
      for (const pattern of limit.except) roles.push({ role: 'except', pattern, limit })
    }
    this.#entries = roles.map((role, order): Entry => ({ ...role, order }))
    for (const { pattern } of roles) if (pattern.method) this.#methods.add(pattern.method)
  }

  /** The size of all that it has built so far, which is also a measure of its work. */
  get built(): number {
    return this.#built
  }

  /** `authority` is the Host header as written, and `segments` one reading of the path. */
  route(method: string, authority: string, segments: readonly string[]): Route {
    let state = this.#rootFor(authority)
    for (const segment of segments) {
      const next = state.byLiteral.get(segment)
      if (next === undefined) state = state.otherwise ?? this.#addOtherwise(state)
      else state = Array.isArray(next) ? this.#addLiteral(state, segment, next) : next
    }
    const known = state.globbed.length === 0 && state.routes.get(method)
    return known || this.#routeAt(state, this.#methods.has(method) ? method : '', segments)
  }

  #rootFor(authority: string): State {
    if (this.#built - this.#forgotten > this.#maxSize) {
      this.#roots.clear()
      this.#forgotten = this.#built
    }
    const named = this.#hosts.size === 0 ? '' : normalizeHost(authority)
    return this.#roots.get(named) ?? this.#rootOf(this.#narrowestHost(named))
  }

  /** Of the policy's hosts that cover this one. It decides which others do. Empty if there is none. */
  #narrowestHost(named: string): string {
    if (this.#hosts.has(named)) return named
    for (let dot = named.indexOf('.'); dot >= 0; dot = named.indexOf('.', dot + 1)) {
      const wildcard = `*${named.slice(dot)}`
      if (this.#hosts.has(wildcard)) return wildcard
    }
    return ''
  }

  #rootOf(host: string): State {
    const applies = (entry: Entry): boolean =>
      coversHost(entry.role === 'endpoint' ? entry.endpoint.host : entry.limit.host, host)
    const root = this.#roots.get(host) ?? this.#newState(this.#entries.filter(applies), 0)
    this.#roots.set(host, root)
    return root
  }

  #addLiteral(state: State, segment: string, literals: readonly Entry[]): State {
    const entries = [...literals, ...state.open].sort((a, b): number => a.order - b.order)
    const next = this.#newState(entries, state.depth + 1)
    state.byLiteral.set(segment, next)
    return next
  }

  #addOtherwise(state: State): State {
    const onlyRestIsLeft = state.entries.every(
      ({ pattern }): boolean => pattern.rest && pattern.segments.length <= state.depth,
    )
    state.otherwise = onlyRestIsLeft ? state : this.#newState(state.open, state.depth + 1)
    return state.otherwise
  }

  #newState(entries: readonly Entry[], depth: number): State {
    this.#built += STATE_SIZE + 2 * entries.length
    const byLiteral = new Map<string, Entry[]>()
    const open: Entry[] = []
    for (const entry of entries) {
      const { segments, rest } = entry.pattern
      const literal = segments[depth]
      if (literal !== undefined) {
        if (!byLiteral.get(literal)?.push(entry)) byLiteral.set(literal, [entry])
      } else if (depth < segments.length || rest) open.push(entry)
    }
    const globbed = entries.filter((entry): boolean => isGlobbed(entry) && entry.pattern.segments.length <= depth)
    return { entries, depth, byLiteral, open, globbed, otherwise: undefined, routes: new Map() }
  }

  #routeAt(state: State, method: string, segments: readonly string[]): Route {
    const fits = ({ pattern }: Entry): boolean => fitsGlobs(pattern, segments)
    let key = method
    for (const entry of state.globbed) if (fits(entry)) key += ` ${entry.order}`
    const matches = (entry: Entry): boolean =>
      entry.pattern.segments.length <= state.depth && coversMethod(entry.pattern, method) && fits(entry)
    const route = state.routes.get(key) ?? this.#routeOf(state.entries.filter(matches))
    state.routes.set(key, route)
    return route
  }

  #routeOf(matched: readonly Entry[]): Route {
    this.#built += MATCH_SIZE * matched.length
    const all = matched.flatMap((entry): Endpoint[] => (entry.role === 'endpoint' ? [entry.endpoint] : []))
    const plain = all.sort(byEndpointSpecificity).filter(({ when }): boolean => when.length === 0)
    const endpoint = plain[0] ?? this.#unmatched
    const routing = plain.find(({ upstream }): boolean => upstream !== undefined)
    const isAhead = (each: Endpoint, of = this.#unmatched): boolean => byEndpointSpecificity(each, of) <= 0
    const endpoints = all.filter(
      (each): boolean => isAhead(each, endpoint) || (!!each.upstream && isAhead(each, routing)),
    )
    const limits = new Map<Limit, LimitMatch>()
    for (const entry of matched) {
      if (entry.role === 'except') limits.delete(entry.limit)
      if (entry.role !== 'match') continue
      const earlier = limits.get(entry.limit)?.params ?? EVERYTHING.params
      const own = entry.pattern.params
      limits.set(entry.limit, { limit: entry.limit, params: own.size === 0 ? earlier : new Map([...earlier, ...own]) })
    }
    const patterns = [...new Set(matched.map(({ pattern }): Pattern => pattern))]
    const isConditional =
      endpoints.some(({ when }): boolean => when.length > 0) ||
      [...limits.keys()].some(({ when, bodyFields }): boolean => when.length + bodyFields.length > 0)
    const upstream = routing?.upstream ?? this.#defaultUpstream
    return { isConditional, endpoint, endpoints, upstream, limits: [...limits.values()], patterns }
  }
}

function isGlobbed({ pattern }: Entry): boolean {
  return pattern.tailLength > 0 || pattern.globs.size > 0
}

/**
 * Negative when `a` is the more specific. A named host comes before any pattern, as with virtual hosts. Of two that
 * are equally specific, a request that matches both gets the worse.
 */
export function byEndpointSpecificity(a: Endpoint, b: Endpoint): number {
  if (!a.pattern || !b.pattern) return Number(!a.pattern) - Number(!b.pattern)
  return (
    hostBreadth(a.host) - hostBreadth(b.host) ||
    bySpecificity(a.pattern, b.pattern) ||
    byConditions(a.when, b.when) ||
    b.cost - a.cost ||
    RANK[b.priority] - RANK[a.priority] ||
    Number(a.exempt) - Number(b.exempt) ||
    Number(a.name > b.name) - Number(a.name < b.name)
  )
}
