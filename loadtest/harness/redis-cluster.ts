import { setTimeout as sleep } from 'node:timers/promises'
import { freePort } from './processes.ts'
import { type RedisServer, readUsage, startRedis } from './redis.ts'

const SLOTS = 16_384
const FORMING_MS = 30_000
const POLL_MS = 100

/** `url` is that of one node, and `usage` the total of all. */
export type RedisFleet = Pick<RedisServer, 'url' | 'usage'> & { stop(): Promise<unknown> }

/** An empty Cluster on loopback, whose primaries share the slots evenly. */
export async function startCluster(shards: number): Promise<RedisFleet> {
  const nodes: RedisServer[] = []
  const firstSlot = (shard: number): number => Math.round((shard * SLOTS) / shards)
  for (let shard = 0; shard < shards; shard++) {
    // The default bus port, 10,000 higher, may be taken or out of range.
    const busPort = await freePort()
    const node = await startRedis(undefined, ['--cluster-enabled', 'yes', '--cluster-port', String(busPort)])
    await node.ask((client) => client.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(shard), firstSlot(shard + 1) - 1))
    for (const other of nodes)
      await other.ask((client) => client.call('CLUSTER', 'MEET', '127.0.0.1', node.port, busPort))
    nodes.push(node)
  }

  const deadline = AbortSignal.timeout(FORMING_MS)
  for (const node of nodes) {
    while (!(await node.ask((client) => client.cluster('INFO'))).includes('cluster_state:ok')) {
      await sleep(POLL_MS, undefined, { signal: deadline })
    }
  }
  const infos = (): Promise<string[]> => Promise.all(nodes.map((node) => node.ask((client) => client.info('all'))))
  return {
    url: (nodes[0] as RedisServer).url,
    usage: async (): ReturnType<RedisServer['usage']> => readUsage((await infos()).join('\n')),
    stop: (): Promise<unknown> => Promise.all(nodes.map((node) => node.stop())),
  }
}
