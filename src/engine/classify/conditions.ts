import { type Condition, excludes, type FieldName, isInBody } from '../../policy/matching/condition.ts'
import { matchesGlob } from '../../policy/matching/glob.ts'
import type { Route } from '../../policy/matching/router.ts'
import type { Endpoint, Limit, Policy } from '../../policy/model.ts'
import type { Call } from '../fields/calls.ts'
import { type Field, UNKNOWN } from '../fields/fields.ts'
import { type Head, headField } from '../fields/head.ts'
import type { Reading } from './route.ts'

/** `maybe` when services differ on it, as for a repeated field, or when the field could not be read. */
type Truth = 'yes' | 'no' | 'maybe'

/** Judges each `when` for one request. */
export class Conditions {
  readonly #policy: Policy
  readonly #head: Head
  readonly #isAnnounced: boolean
  readonly #fields = new Map<string, Field>()

  /** Of the call that a preflight announces, only the query is known. */
  constructor(policy: Policy, head: Head, isAnnounced = false) {
    this.#policy = policy
    this.#head = head
    this.#isAnnounced = isAnnounced
  }

  /** The fields of the body that could change what these readings come to. `applies` says which limits count. */
  bodyFields(readings: readonly Reading[], applies: (limit: Limit) => boolean): FieldName[] {
    const needed: FieldName[] = []
    for (const { route } of readings) {
      for (const { when } of route.endpoints) if (this.#truthOf(when) !== 'no') needed.push(...when.filter(isInBody))
      for (const { limit } of route.limits) {
        if (limit.bodyFields.length > 0 && applies(limit) && this.#truthOf(limit.when) !== 'no')
          needed.push(...limit.bodyFields)
      }
    }
    return needed
  }

  /** One reading for each endpoint that the call may be for, with the limits that it may meet there. */
  resolve(readings: readonly Reading[], call?: Call): Reading[] {
    return readings.flatMap((reading): Reading[] =>
      reading.route.isConditional
        ? this.#routesOf(reading.route, call).map((route): Reading => ({ ...reading, route }))
        : [reading],
    )
  }

  /** The last is the one that it surely matches, unless it matches one of the others. */
  #routesOf(route: Route, call: Call | undefined): Route[] {
    const { unmatched, defaultUpstream } = this.#policy
    const truths = route.endpoints.map(({ when }): Truth => this.#truthOf(when, call))
    const sure = route.endpoints.filter((_, index): boolean => truths[index] === 'yes')
    const sureAt = truths.includes('yes') ? truths.indexOf('yes') : truths.length
    const possible = route.endpoints.filter((_, index): boolean => index < sureAt && truths[index] === 'maybe')
    // A guess may cost more, but must not misroute.
    const upstream = sure.find((endpoint): boolean => endpoint.upstream !== undefined)?.upstream ?? defaultUpstream
    const limits = route.limits.filter(({ limit }): boolean => this.#truthOf(limit.when, call) !== 'no')
    const routeTo = (endpoint: Endpoint): Route => {
      const met = limits.filter(({ limit }): boolean => !excludes(limit.when, endpoint.when))
      return { ...route, endpoint, upstream, limits: met }
    }
    return [...possible.map(routeTo), { ...route, endpoint: sure[0] ?? unmatched, upstream, limits }]
  }

  #truthOf(when: readonly Condition[], call?: Call): Truth {
    let truth: Truth = 'yes'
    for (const condition of when) {
      const own = judge(condition, isInBody(condition) ? bodyField(condition, call) : this.#headField(condition))
      if (own === 'no') return own
      if (own === 'maybe') truth = own
    }
    return truth
  }

  #headField(name: FieldName): Field {
    if (this.#isAnnounced && name.kind !== 'query') return UNKNOWN
    const field = this.#fields.get(name.key) ?? headField(name, this.#head)
    this.#fields.set(name.key, field)
    return field
  }
}

export function bodyField({ key }: FieldName, call: Call | undefined): Field {
  return call?.fields?.get(key) ?? UNKNOWN
}

function judge({ globs, folded }: Condition, { values, isNamed, isDoubted }: Field): Truth {
  // Only `*` alone is sure to match a value that could be anything, and only it matches an empty one.
  const isExact = (value: Field['values'][number]): boolean =>
    globs.some((glob): boolean => matchesGlob(glob, value?.text ?? ''))
  if (isNamed && !isDoubted && values.every(isExact)) return 'yes'
  const isLike = (value: Field['values'][number]): boolean =>
    !value || isExact(value) || folded.some((glob): boolean => matchesGlob(glob, value.folded))
  return values.some(isLike) ? 'maybe' : 'no'
}
