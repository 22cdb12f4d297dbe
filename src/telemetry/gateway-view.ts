import type { Policy } from '../policy/model.ts'
import type { QuotaStore } from '../quota/store.ts'
import type { RedisLink } from '../redis/connection/link.ts'
import type { UpstreamStatus } from '../shedding/status.ts'
import type { UpstreamLoad } from '../shedding/work.ts'

/** What the admin port may see of a running gateway. */
export interface GatewayView {
  policy(): Policy
  /** Why the gateway should get no traffic, or undefined when it is ready. */
  unreadyReason(): string | undefined
  /** Whether a URL of the running policy has failed to renew its key list. */
  hasStaleKeyList(): boolean
  quotas(): QuotaStore
  redis(): RedisLink | undefined
  loads(): UpstreamLoad[]
  /** Open event streams, WebSockets and slow transfers, by upstream name. */
  streams(): ReadonlyMap<string, number>
  /** Requests that wait for room in a limit. */
  quotaWaiting(): number
  /** The memory of the bodies that are held for rules. */
  heldBodyBytes(): number
  /** Each upstream's bottlenecks and replicas. Without `includeRoutes` every `routes` is empty, so scrapes stay cheap. */
  shedding(includeRoutes: boolean): UpstreamStatus[]
}
