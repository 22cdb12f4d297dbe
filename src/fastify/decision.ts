import type { Priority } from '../policy/priority.ts'

/** What Spillway has decided about a request. */
export interface Decision {
  /** `SOURCE:ID` for a named caller, and `ip:ADDRESS` for an anonymous one. */
  readonly caller: string
  readonly tier: string
  readonly org: string | undefined
  readonly priority: Priority
  /** What the request spends of its tier's quota. */
  readonly cost: number
}
