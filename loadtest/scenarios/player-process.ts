// One contender's service and clients. They share a process, and so a clock, but meet only through sockets.
import { once } from 'node:events'
import { seededRandom } from '../../test/support/random.ts'
import { Clients } from '../simulator/model/clients.ts'
import { Service } from '../simulator/model/service.ts'
import { PacedClock } from './paced-clock.ts'
import type { Played, Script } from './player.ts'
import { ReplicaServer } from './replica-server.ts'
import { overSockets } from './socket-transport.ts'

/** Tells the parent something, and waits for its next message. */
async function reply<Next>(message: object): Promise<Next> {
  process.send?.(message)
  return (await once(process, 'message'))[0]
}

process.on('disconnect', (): never => process.exit())

const { scenario, seed } = await reply<Script>({})
const clock = new PacedClock()
const service = new Service(scenario, clock, seededRandom(-seed))
const servers = service.replicas.map((replica): ReplicaServer => new ReplicaServer(replica, scenario, clock))
for (const server of servers) {
  await server.start()
  for (const { at } of scenario.serviceEvents ?? []) clock.after(1000 * at, (): void => server.followModel())
}

const replicas = servers.map(({ port }): number => port)
const gateways = await reply<number[]>(replicas)
const clients = new Clients(scenario, seed, clock, overSockets({ gateways, replicas }, clock, seededRandom(seed)))
await clock.run((): boolean => clients.done)
await reply({ requests: clients.requests, lagMs: clock.lagMs } satisfies Played)
