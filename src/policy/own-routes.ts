import { PolicyError } from './errors.ts'
import type { Policy } from './model.ts'

export const NO_UPSTREAM = 'upstream is missing: expected a line such as upstream: http://127.0.0.1:3000'

/** For an application with routes of its own, which are shed as one more upstream. */
export function withOwnRoutes(policy: Policy): Policy {
  return { ...policy, upstreams: new Map(policy.upstreams).set(policy.self.name, policy.self) }
}

export function forwards({ upstreams, self }: Policy): boolean {
  return [...upstreams.values()].some((upstream): boolean => upstream !== self)
}

/** For a gateway, which would otherwise have nowhere to send a request. `path` names the policy in the error. */
export function requireUpstream({ defaultUpstream, self, files }: Policy, path: string): void {
  if (defaultUpstream === self) throw new PolicyError([{ file: path, line: 1, column: 1, message: NO_UPSTREAM }], files)
}
