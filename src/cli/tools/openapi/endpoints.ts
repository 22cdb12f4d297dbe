import type { z } from 'zod'
import type { Pattern } from '../../../policy/matching/pattern.ts'
import { Router } from '../../../policy/matching/router.ts'
import type { Policy } from '../../../policy/model.ts'
import { PRIORITIES, type Priority } from '../../../policy/priority.ts'
import { amount, priority } from '../../../policy/schema/fields.ts'
import { oneLine } from '../file-error.ts'
import { textOf } from '../json.ts'
import type { Operation } from './operations.ts'
import { type Proposal, propose } from './proposal.ts'

/** One line of a starting policy's `endpoints`. */
export interface ProposedEndpoint {
  readonly pattern: Pattern
  readonly priority: Priority
  readonly cost: number
  readonly exempt: boolean
  /** Which operations it stands for, and where its class and cost come from. */
  readonly note: string
}

interface Rated {
  readonly operation: Operation
  readonly proposal: Proposal
  /** From `x-priority` and `x-cost`. */
  readonly priority: Priority | undefined
  readonly cost: number | undefined
}

const MAX_TITLE_LENGTH = 60
/** Leaves room for a rate that holds many such requests. */
const statedCost = amount.refine((cost): boolean => cost <= 1e12, 'expected at most 1,000,000,000,000')

/** Operations that the gateway cannot tell apart, such as `/a/{id}` and `/A/{name}.json`, share one endpoint. */
export function proposeEndpoints(operations: readonly Operation[], warn: (text: string) => void): ProposedEndpoint[] {
  const byShape = new Map<string, { pattern: Pattern; members: Map<Operation, Rated> }>()
  for (const operation of operations) {
    const stated = <T>(key: 'priority' | 'cost', schema: z.ZodType<T>): T | undefined => {
      if (operation[key] === undefined) return undefined
      const { data, error } = schema.safeParse(textOf(operation[key]).trim())
      if (error)
        warn(oneLine(`x-${key} of ${operation.method} ${operation.path} is ignored: ${error.issues[0]?.message}`))
      return data
    }
    const terms = { priority: stated('priority', priority), cost: stated('cost', statedCost) }
    for (const pattern of operation.patterns) {
      const shape = JSON.stringify([pattern.method, pattern.segments, pattern.rest])
      const group = byShape.get(shape) ?? { pattern, members: new Map() }
      byShape.set(shape, group)
      group.members.set(operation, { operation, proposal: propose(operation, pattern), ...terms })
    }
  }
  return [...byShape.values()].map(
    ({ pattern, members }): ProposedEndpoint => endpointFor(pattern, [...members.values()]),
  )
}

/** What the document states comes before any guess. The highest value stands, but guesses of a class must agree. */
function endpointFor(pattern: Pattern, members: readonly Rated[]): ProposedEndpoint {
  const proposals = members.map(({ proposal }): Proposal => proposal)
  const statedClasses = members.flatMap(({ priority }): Priority | [] => priority ?? [])
  const statedCosts = members.flatMap(({ cost }): number | [] => cost ?? [])
  const guessed = [...new Set(proposals.map(({ priority }): Priority => priority))]
  const classes = statedClasses.length > 0 ? statedClasses : guessed.length === 1 ? guessed : []
  const costs = statedCosts.length > 0 ? statedCosts : proposals.map(({ cost }): number => cost)
  const stated = [statedClasses.length > 0 && 'x-priority', statedCosts.length > 0 && 'x-cost'].filter(Boolean)
  const guess = guessed.length === 1 ? proposals.find(({ reason }) => reason)?.reason : 'they differ in class'
  const reason = stated.length > 0 ? `from ${stated.join(' and ')}` : guess
  const names = members.map(({ operation: { title, path } }): string =>
    members.length > 1 ? path : title.slice(0, MAX_TITLE_LENGTH),
  )
  return {
    pattern,
    priority: PRIORITIES.find((candidate): boolean => classes.includes(candidate)) ?? 'interactive',
    cost: Math.max(...costs),
    exempt: stated.length === 0 && proposals.every(({ exempt }): boolean => exempt === true),
    note: oneLine(
      [`${members.length > 1 ? 'stands for ' : ''}${names.join(' and ')}`, reason].filter(Boolean).join(': '),
    ),
  }
}

/** The operations that match no endpoint of the policy, as patterns to paste into it. */
export function unclassified(operations: readonly Operation[], policy: Policy): string[] {
  const router = new Router(policy)
  const hosts = [...new Set(policy.endpoints.map(({ host }): string => host ?? ''))]
  const isUnmatched = ({ method = '', segments, rest }: Pattern): boolean => {
    // No literal is empty, so an empty segment stands for any value.
    const path = [...segments, ...(rest ? ['', ''] : [])].map((literal): string => literal ?? '')
    return hosts.every((host): boolean => router.route(method, host, path).endpoint === policy.unmatched)
  }
  const patterns = operations.flatMap(({ patterns }): Pattern[] => patterns.filter(isUnmatched))
  return [...new Set(patterns.map(({ text }): string => text))]
}
