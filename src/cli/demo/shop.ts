import { once } from 'node:events'
import { createServer, type Server } from 'node:http'
import type { AddressInfo } from 'node:net'
import { systemClock } from '../../clock.ts'
import { WorkerPool } from './worker-pool.ts'

interface ShopOptions {
  readonly workers: number
  /** How long every request holds a worker. The capacity is `workers * 1000 / serviceMs` requests a second. */
  readonly serviceMs: number
}

interface Shop {
  readonly url: string
  /** A second replica. Both draw on the same workers, as the replicas of a service do on its database. */
  readonly secondUrl: string
  readonly pool: WorkerPool
  /** Makes the second replica answer 500 at once, to all but its health check. */
  isSecondBroken: boolean
  close(): Promise<void>
}

/** Searches wait for an index with workers of its own, so they are a bottleneck apart. */
export const SEARCH_WORKERS = 3
/** Room for a load test's bursts of new connections. */
const BACKLOG = 4096

/**
 * A sample service on two free loopback ports. Like most real ones it has no defence of its own: it queues without
 * bound, and finishes work whose client has left.
 */
export async function startShop({ workers, serviceMs }: ShopOptions): Promise<Shop> {
  const pool = new WorkerPool(workers, serviceMs, systemClock)
  const searchPool = new WorkerPool(SEARCH_WORKERS, serviceMs, systemClock)
  const servers: Server[] = []

  async function startReplica(isBroken: () => boolean): Promise<string> {
    const server = createServer((request, response): void => {
      const answer = (): void => {
        const served = `${request.method} ${request.url}`
        response.setHeader('content-type', 'application/json')
        response.end(`${JSON.stringify({ service: 'sample shop', served, priority: request.headers['x-priority'] })}\n`)
      }
      request.resume()
      if (request.url === '/healthz') answer()
      else if (isBroken()) response.writeHead(500).end('This replica was broken from the dashboard.\n')
      else if (request.url?.startsWith('/search')) searchPool.submit(answer)
      else pool.submit(answer)
    })
    servers.push(server)
    await once(server.listen({ host: '127.0.0.1', port: 0, backlog: BACKLOG }), 'listening')
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  }

  const shop: Shop = {
    url: await startReplica((): boolean => false),
    secondUrl: await startReplica((): boolean => shop.isSecondBroken),
    pool,
    isSecondBroken: false,
    async close(): Promise<void> {
      for (const each of [pool, searchPool]) each.dropWaiting()
      for (const server of servers) server.close().closeAllConnections()
      await Promise.all(servers.map((server): Promise<unknown> => once(server, 'close')))
    },
  }
  return shop
}
