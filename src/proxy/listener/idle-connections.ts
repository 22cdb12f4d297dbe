import type { Clock, Timer } from '../../clock.ts'
import type { ClientConnection } from '../../fastify/client-connection.ts'
import { isInRanges } from '../../policy/address-ranges.ts'
import type { Policy } from '../../policy/model.ts'

const SWEEP_MS = 5000
/** A short `idleTimeout` is checked at least this many times in its length. */
const SWEEPS_PER_TIMEOUT = 4
const CLIENT_IDLE_MS = 75_000
/**
 * A proxy must close first, or it may send a request into a connection that is closing, and answer 502.
 * Google's balancer keeps a connection for 600 s, and Cloudflare for 900 s.
 */
const PROXY_IDLE_MS = 1_200_000

type Connections = ReadonlyMap<unknown, ClientConnection>
export type ListenerPolicy = Pick<Policy, 'server' | 'trustedProxies'>

/** Closes connections that have gone quiet. Node's own `keepAliveTimeout` would set and clear a timer for each request. */
export function closeIdleConnections(connections: Connections, policy: () => ListenerPolicy, clock: Clock): Timer {
  const sweep = idleSweep(connections, (connection) => idleLimitMs(connection, policy()), clock)
  let timer: Timer
  const sweepAndRest = (): void => {
    sweep()
    const restMs = Math.min(SWEEP_MS, (policy().server.idleTimeoutMs ?? Infinity) / SWEEPS_PER_TIMEOUT)
    timer = clock.after(restMs, sweepAndRest)
  }
  sweepAndRest()
  return { cancel: (): void => timer.cancel() }
}

function idleLimitMs(connection: ClientConnection, { server, trustedProxies }: ListenerPolicy): number {
  const isProxy = connection.forwardsForOthers || isInRanges(trustedProxies, connection.peerAddress)
  return server.idleTimeoutMs ?? (isProxy ? PROXY_IDLE_MS : CLIENT_IDLE_MS)
}

/** Each call of the result closes the connections that an earlier one, at least `idleMs` ago, found as idle as now. */
export function idleSweep(
  connections: Connections,
  idleMs: (connection: ClientConnection) => number,
  clock: Clock,
): () => void {
  const quiet = new WeakMap<ClientConnection, { progress: number; sinceMs: number }>()
  return (): void => {
    const nowMs = clock.nowMs()
    for (const connection of connections.values()) {
      const { progress } = connection
      const last = quiet.get(connection)
      if (!connection.idle) quiet.delete(connection)
      else if (last?.progress !== progress) quiet.set(connection, { progress, sinceMs: nowMs })
      else if (nowMs - last.sinceMs >= idleMs(connection)) connection.closeIdle()
    }
  }
}
