import { expect, onTestFinished } from 'vitest'
import { freePort, startRedis } from './redis.ts'
import { PATIENTLY } from './redis-stores.ts'

async function start(options) {
  const redis = await startRedis(options)
  onTestFinished(redis.stop)
  return redis
}

const reports = (redis, command, text) => expect.poll(() => redis.call(...command), PATIENTLY).toContain(text)

/** A primary, its replica and one sentinel, stopped when the test ends. The options are those of `startRedis`. */
export async function startSentinel({ config = [], tls, password } = {}) {
  const replication = password ? [`masterauth ${password}`] : []
  const primary = await start({ config: [...config, ...replication], tls, password })
  const replica = await start({
    config: [...config, ...replication, `replicaof 127.0.0.1 ${primary.port}`],
    tls,
    password,
  })
  await reports(primary, ['INFO', 'replication'], 'state=online')
  const watching = [
    `monitor main 127.0.0.1 ${primary.port} 1`,
    'down-after-milliseconds main 60000',
    'failover-timeout main 3000',
  ]
  if (password) watching.push(`auth-pass main ${password}`)
  const sentinel = await start({ sentinel: true, config: watching.map((line) => `sentinel ${line}`), tls, password })
  await expect.poll(async () => (await sentinel.call('SENTINEL', 'REPLICAS', 'main')).flat(), PATIENTLY).toContain('ok')
  const nodes = [{ host: '127.0.0.1', port: sentinel.port }]
  // Only once a test wants a failover, so that a busy machine cannot cause one.
  const watchClosely = () => sentinel.call('SENTINEL', 'SET', 'main', 'down-after-milliseconds', 1000)
  return {
    watchClosely,
    primary,
    replica,
    sentinel,
    topology: { kind: 'sentinel', name: 'main', nodes, username: undefined, password },
  }
}

/** Three primaries with a third of the slots each, and perhaps a replica of the first. */
export async function startCluster({ config = [], tls, password, withReplica = false } = {}) {
  const nodes = []
  for (let count = 0; count < (withReplica ? 4 : 3); count++) {
    // The default bus port, 10,000 higher, may be taken or out of range.
    const busPort = await freePort()
    const clustering = ['enabled yes', `port ${busPort}`, 'node-timeout 5000', 'require-full-coverage no']
    const node = await start({ config: [...config, ...clustering.map((line) => `cluster-${line}`)], tls, password })
    // Equal epochs take a while to settle, and a takeover in that time can lose to the dead primary's claim.
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', count + 1)
    if (count < 3) await node.call('CLUSTER', 'ADDSLOTSRANGE', count * 5462, Math.min(16_383, count * 5462 + 5461))
    for (const other of nodes) await other.call('CLUSTER', 'MEET', '127.0.0.1', node.port, busPort)
    nodes.push(node)
  }
  for (const node of nodes) await reports(node, ['CLUSTER', 'INFO'], 'cluster_slots_ok:16384')
  for (const node of nodes) await reports(node, ['CLUSTER', 'INFO'], 'cluster_state:ok')
  if (withReplica) {
    await nodes[3].call('CLUSTER', 'REPLICATE', await nodes[0].call('CLUSTER', 'MYID'))
    await reports(nodes[0], ['INFO', 'replication'], 'state=online')
  }
  return { nodes, topology: { kind: 'cluster', urls: nodes.map(({ url }) => url) } }
}
