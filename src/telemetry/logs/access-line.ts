import type { Priority } from '../../policy/priority.ts'
import type { BadRequest } from '../observer.ts'
import type { Outcome } from '../tally.ts'

export type AccessOutcome = Outcome | BadRequest | 'internal_error'

/** One line of the access log, which `replay` and `usage` read back. Null marks what an unclassified request lacks. */
export interface AccessLine {
  readonly level: 'info'
  /** When the request ended, in ISO 8601. */
  readonly time: string
  /** The machine that wrote the line, as Fastify's own log names it. */
  readonly hostname: string
  readonly requestId: string
  readonly method: string
  readonly host: string | null
  readonly path: string
  /** Zero when the client left before there was one. */
  readonly status: number
  readonly durationMs: number
  readonly address: string
  readonly caller: string | null
  readonly tier: string | null
  readonly org: string | null
  readonly endpoint: string | null
  readonly priority: Priority | null
  readonly outcome: AccessOutcome
  readonly cost: number
  /** What each limit kept, by its name. */
  readonly costs: Readonly<Record<string, number>>
  /** The limits that refused it. */
  readonly limits?: readonly string[] | undefined
  /** It was taken for a CORS preflight, which its caller does not pay for. */
  readonly preflight?: true | undefined
  readonly msg: 'request'
}

const HANDLED: ReadonlySet<AccessOutcome> = new Set([
  'served',
  'upstream_error',
  'unreachable',
  'timeout',
  'abandoned',
  'internal_error',
])

/** Whether Spillway turned the request away, so that its status says nothing about the service. */
export function wasRefused({ outcome }: AccessLine): boolean {
  return !HANDLED.has(outcome)
}

export function isAccessLine(record: object): record is AccessLine {
  const { msg, outcome, cost } = record as Partial<AccessLine>
  return msg === 'request' && typeof outcome === 'string' && typeof cost === 'number'
}
