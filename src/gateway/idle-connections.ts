import type { Clock, Timer } from '../clock.ts'
import { every } from '../clock.ts'
import type { ClientConnection } from './client-connection.ts'

const SWEEP_MS = 5000
/** Longer than the 60 s after which common load balancers drop an idle connection, so that they close first. */
const IDLE_MS = 75_000

type Connections = ReadonlyMap<unknown, ClientConnection>

/** Closes connections that have gone quiet. Node's own `keepAliveTimeout` would set and clear a timer for each request. */
export function closeIdleConnections(connections: Connections, clock: Clock): Timer {
  return every(clock, SWEEP_MS, idleSweep(connections, IDLE_MS, clock))
}

/** Each call of the result closes the connections that an earlier one, at least `idleMs` ago, found as idle as now. */
export function idleSweep(connections: Connections, idleMs: number, clock: Clock): () => void {
  const quiet = new WeakMap<ClientConnection, { bytes: number; sinceMs: number }>()
  return (): void => {
    const nowMs = clock.nowMs()
    for (const connection of connections.values()) {
      const { socket } = connection
      const last = quiet.get(connection)
      if (!connection.idle) quiet.delete(connection)
      else if (last?.bytes !== socket.bytesRead) quiet.set(connection, { bytes: socket.bytesRead, sinceMs: nowMs })
      else if (nowMs - last.sinceMs >= idleMs) socket.destroy()
    }
  }
}
