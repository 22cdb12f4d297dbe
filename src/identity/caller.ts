import type { Tier } from '../policy/model.ts'

export interface Caller {
  /** `SOURCE:ID` for a named caller, `ip:ADDRESS` for an anonymous one (IPv6 by /64). Never a key or a token. */
  readonly id: string
  readonly tier: Tier
  readonly org: string | undefined
}
