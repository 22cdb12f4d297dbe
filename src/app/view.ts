import type { HandlerQueue } from '../fastify/handler-queue.ts'
import type { Snapshot } from '../fastify/snapshot.ts'
import type { Shedding } from '../shedding/shedding.ts'
import type { UpstreamLoad } from '../shedding/work.ts'
import type { GatewayView } from '../telemetry/gateway-view.ts'
import type { Quotas } from './quotas.ts'
import type { Reloader } from './reloader.ts'

interface Running {
  readonly snapshot: Snapshot
  readonly handlers: HandlerQueue | undefined
  readonly phase: string
}

/** Shows a runtime's parts to the admin port. */
export function viewOf(runtime: Running, reloader: Reloader, quotas: Quotas, shedding: Shedding): GatewayView {
  return {
    policy: () => runtime.snapshot.policy,
    unreadyReason(): string | undefined {
      if (runtime.phase !== 'serving') return runtime.phase
      return runtime.snapshot.classifier.ready ? undefined : 'waiting for the keys of a JWKS or a key list'
    },
    hasStaleKeyList: () => reloader.hasStaleKeyList(),
    quotas: () => quotas.backend.store,
    redis: () => quotas.backend.redis,
    loads(): UpstreamLoad[] {
      const { name } = runtime.snapshot.policy.self
      const waiting = runtime.handlers?.queued ?? 0
      return shedding
        .loads()
        .map((load) => (load.upstream === name ? { ...load, queued: load.queued + waiting } : load))
    },
    quotaWaiting: () => runtime.snapshot.controller.quotaQueues.waiting,
    heldBodyBytes: () => runtime.snapshot.controller.bodyMemory.bytes,
    streams: () => runtime.snapshot.controller.streams,
    shedding: (includeRoutes) => shedding.status(includeRoutes),
  }
}
