import type { Pattern } from '../../../policy/matching/pattern.ts'
import type { Priority } from '../../../policy/priority.ts'
import { cluesOf } from './clues.ts'
import { isSignIn, takesMoney } from './critical.ts'
import type { Operation } from './operations.ts'
import { generates, isBulkWork, isList, isSearch, isUnattended } from './workload.ts'

/** A guess from an operation's structure and name, for a person to review. */
export interface Proposal {
  readonly priority: Priority
  readonly cost: number
  readonly exempt?: boolean
  /** Absent where nothing was recognised. */
  readonly reason?: string
}

const HEALTH =
  /^(?:\/(?:api|v\d+|actuator|-))*\/_*(?:health[yz]?|health-?check|livez|liveness|ready|readyz|readiness|ping)(?:\/(?:live|liveness|ready|readiness))?$/i

/** For one of the operation's patterns. Costs are relative to a plain read. The first guess that fits stands. */
export function propose(operation: Operation, pattern: Pattern): Proposal {
  const clues = cluesOf(operation, pattern)
  const priority = 'interactive'
  if (clues.isRead && HEALTH.test(operation.path)) return { priority, cost: 1, exempt: true, reason: 'a health check' }
  if (isSignIn(clues)) return { priority: 'critical', cost: 1, reason: 'looks like sign-in' }
  if (takesMoney(clues)) return { priority: 'critical', cost: 1, reason: 'seems to take money' }
  if (isBulkWork(clues)) return { priority: 'bulk', cost: 50, reason: 'looks like batch work' }
  if (generates(clues)) return { priority, cost: 20, reason: 'runs a model, or streams its answer' }
  if (isSearch(clues)) return { priority, cost: 20, reason: 'looks like a search' }
  const cost = isList(clues) ? 5 : 1
  if (isUnattended(clues)) return { priority: 'background', cost, reason: 'nobody seems to wait for it' }
  return cost > 1 ? { priority, cost, reason: 'a list' } : { priority, cost }
}
