import type { Denial } from './request.ts'

export type RefusalReason =
  /** 429: a limit's rate or concurrency. */
  | 'quota'
  /** 403: a limit's rate is `deny`. */
  | 'denied'
  /** 503: Redis is away and a limit says `onStoreFailure: deny`. */
  | 'store'
  /** Shed because the upstream is full. */
  | 'upstream'
  /** Shed because this gateway's event loop is. */
  | 'gateway'
  /** Shed because the upstream has `maxStreams` open, or an exempt endpoint its cap in flight. */
  | 'cap'

export interface Refusal {
  readonly kind: 'refusal'
  readonly reason: RefusalReason
  /** The names of the limits that tripped. Empty for a shed. */
  readonly limits: readonly string[]
  /** Jittered. Undefined when waiting will not help, and for a shadow refusal. */
  readonly retryAfterSeconds: number | undefined
  /** Why the calls in its body could not be counted, as fixed text. */
  readonly fault?: string
}

export function withoutWait(reason: RefusalReason, limits: readonly string[]): Refusal {
  return { kind: 'refusal', reason, limits, retryAfterSeconds: undefined }
}

export function refusalFor(denials: readonly Denial[]): Refusal {
  const limits = denials.map(({ name }): string => name)
  if (!denials.every(({ isTooDear }): boolean => isTooDear === true)) return withoutWait('denied', limits)
  const fault = denials.find((denial): boolean => denial.fault !== undefined)?.fault
  return { ...withoutWait('quota', limits), ...(fault && { fault }) }
}
