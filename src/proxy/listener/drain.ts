import type { Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { systemClock } from '../../clock.ts'
import type { ClientConnection } from '../../fastify/client-connection.ts'
import { idleSweep } from './idle-connections.ts'

const SWEEP_INTERVAL_MS = 100

/**
 * Closes each connection once it has been idle for a whole sweep, so that a request already on its way is still
 * served. At the deadline it closes the rest, and returns how many requests that cut short.
 */
export async function drain(
  connections: ReadonlyMap<Socket, ClientConnection>,
  deadline: Promise<void>,
): Promise<number> {
  const closeIdle = idleSweep(connections, () => 0, systemClock)
  const late = deadline.then(() => true)
  while (connections.size > 0) {
    closeIdle()
    if (await Promise.race([late, sleep(SWEEP_INTERVAL_MS, false)])) break
  }

  let cut = 0
  for (const connection of connections.values()) {
    connection.cut()
    // Now rather than on `close`, so that their leases are returned before the store is closed.
    cut += connection.abandonAll()
  }
  return cut
}
