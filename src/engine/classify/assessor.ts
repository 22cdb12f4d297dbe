import type { Caller } from '../../identity/caller.ts'
import type { Router } from '../../policy/matching/router.ts'
import type { Target } from '../../policy/matching/target.ts'
import type { Limit, Policy } from '../../policy/model.ts'
import { type Priority, RANK } from '../../policy/priority.ts'
import { termsFor } from '../../policy/terms.ts'
import { Body } from '../fields/body.ts'
import { type Call, CallReader, type Timed } from '../fields/calls.ts'
import { loadGraphql } from '../fields/graphql.ts'
import type { Head } from '../fields/head.ts'
import type { RequestFacts } from '../request.ts'
import { type Assessment, assessCalls, assessUnread } from './assess.ts'
import type { Matched } from './charges.ts'
import { Conditions } from './conditions.ts'
import { type Destination, destinationOf, isExempt, type Reading, readingsOf } from './route.ts'

/** For a request whose body no rule needs, or none can have. */
const ONE_CALL: readonly Call[] = [{ fields: undefined, count: 1 }]
const BODILESS_METHODS = ['GET', 'HEAD', 'OPTIONS']

export type Finding = Assessment &
  (
    | {
        readonly calls: readonly Call[]
        /** What other readings of the same request would come to. */
        resolve(readings: readonly Reading[]): readonly Reading[]
      }
    | {
        readonly calls: undefined
        readonly isEndpointKnown: boolean
        read(bytes: Buffer | undefined, isWhole: boolean, timed: Timed): Promise<readonly Call[]>
      }
  )

interface Request {
  readonly facts: RequestFacts
  readonly target: Target
  /** Once the body has been read. */
  readonly calls?: readonly Call[]
}

/** The part of classifying that only a policy with `when` or `per: body.PATH` has. */
export class Assessor {
  readonly #policy: Policy
  readonly #router: Router
  readonly #methodsApart: readonly string[]

  static for(policy: Policy, router: Router, methodsApart: readonly string[]): Assessor | undefined {
    const fields = [
      ...policy.endpoints.flatMap(({ when }) => when),
      ...policy.limits.flatMap(({ when, bodyFields }) => [...when, ...bodyFields]),
    ]
    if (fields.some(({ kind }): boolean => kind === 'graphql')) loadGraphql()
    return fields.length > 0 ? new Assessor(policy, router, methodsApart) : undefined
  }

  private constructor(policy: Policy, router: Router, methodsApart: readonly string[]) {
    this.#policy = policy
    this.#router = router
    this.#methodsApart = methodsApart
  }

  /** Undefined for a request that meets no such rule. */
  assess({ facts, target, calls: known }: Request, request: Matched, caller: Caller): Finding | undefined {
    // A `_method` in the body may lead to rules that need other fields of it.
    const overrides = facts.method === 'POST' ? readingsOf(this.#router, this.#methodsApart, request.host, target) : []
    const all = [...request.readings, ...overrides]
    if (!all.some(({ route }): boolean => route.isConditional)) return undefined
    const conditions = new Conditions(this.#policy, request)
    const assessed = { request, target, caller, conditions }
    const findingFor = (calls: readonly Call[]): Finding => ({
      ...assessCalls(assessed, calls),
      calls,
      resolve: (readings): Reading[] => calls.flatMap((call): Reading[] => conditions.resolve(readings, call)),
    })
    if (known) return findingFor(known)

    const applies = (limit: Limit): boolean => termsFor(limit, caller.tier, caller.id, request.address) !== undefined
    const needed = conditions.bodyFields(all, applies)
    if (needed.length === 0) return findingFor(ONE_CALL)
    const possible = conditions.resolve(request.readings)
    if (isExempt(possible, target)) return findingFor(ONE_CALL)
    const reader = new CallReader(needed, target.query)
    if (!(facts.hasBody ?? !BODILESS_METHODS.includes(facts.method))) return findingFor(reader.withoutBody())
    return {
      ...assessUnread(assessed, possible),
      calls: undefined,
      isEndpointKnown: possible.length === request.readings.length,
      read: async (bytes, isWhole, timed): Promise<readonly Call[]> => {
        if (!bytes) return ONE_CALL
        if (bytes.length === 0) return reader.withoutBody()
        return reader.withBody(new Body(bytes, isWhole, facts.headers, this.#policy.server.bodyReadBytes), timed)
      },
    }
  }

  /** A preflight takes the best class that its call may get, or that call would never be sent. */
  announced(readings: readonly Reading[], head: Head): Destination {
    const conditions = new Conditions(this.#policy, head, true)
    const bestOf = (reading: Reading): Reading =>
      conditions
        .resolve([reading])
        .reduce((best, each): Reading => (RANK[classOf(each)] < RANK[classOf(best)] ? each : best))
    return destinationOf(readings.map(bestOf))
  }
}

const classOf = ({ route }: Reading): Priority => route.endpoint.priority
