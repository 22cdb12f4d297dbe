import { once } from 'node:events'
import { createServer, type Server, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Replica } from '../simulator/model/replica.ts'
import type { Scenario } from '../simulator/scenario.ts'
import type { PacedClock } from './paced-clock.ts'
import { LOOPBACK, ROUTE_HEADER, SERVICE_HEADER } from './wire.ts'

const ACCEPT_BACKLOG = 4096

/** A modelled replica on a loopback port. */
export class ReplicaServer {
  port = 0
  readonly #replica: Replica
  readonly #server: Server
  #open = false

  constructor(replica: Replica, { service }: Scenario, clock: PacedClock) {
    this.#replica = replica
    this.#server = createServer({ keepAliveTimeout: 0 }, ({ headers }, response): void => {
      clock.catchUp()
      const route = String(headers[ROUTE_HEADER])
      if (route in service.serviceMs || route in (service.pollMs ?? {})) {
        this.#answer(route, route in (service.prefillMs ?? {}), response)
      } else response.writeHead(400).end()
    })
  }

  async start(): Promise<void> {
    this.#listen()
    await once(this.#server, 'listening')
    this.port = (this.#server.address() as AddressInfo).port
    this.followModel()
  }

  /** Closes its port while the replica is down, and opens it again afterwards. */
  followModel(): void {
    if (this.#replica.down && this.#open) {
      this.#open = false
      this.#server.close().closeAllConnections()
    } else if (!this.#replica.down && !this.#open) this.#listen()
  }

  #listen(): void {
    this.#open = true
    this.#server.listen({ host: LOOPBACK, port: this.port, backlog: ACCEPT_BACKLOG })
  }

  #answer(route: string, streamed: boolean, response: ServerResponse): void {
    response.setHeader(SERVICE_HEADER, '1')
    const leave = this.#replica.call(route, {
      firstByte: (): void => void response.write('token\n'),
      broken: (): void => void response.destroy(),
      answered(status): void {
        response.statusCode = status
        response.end('done\n')
      },
    })
    if (!streamed || response.writableEnded) return
    // As a model server does, it sends the headers while the call is still queued.
    response.flushHeaders()
    response.on('close', leave)
  }
}
