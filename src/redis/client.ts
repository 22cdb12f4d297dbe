import { isIP } from 'node:net'
import { unescape as percentDecode } from 'node:querystring'
import { Cluster, Redis, type RedisOptions } from 'ioredis'
import type { RedisSettings } from '../policy/model.ts'

/** Only ends connections that are long dead. Requests give up far sooner. */
const DEAD_CONNECTION_MS = 5000
const SENTINEL_TIMEOUT_MS = 1000

const retryDelayMs = (attempt: number): number => Math.min(attempt * 50, 500)

/** An ioredis client that never sends a command twice. Its defaults do, and would charge twice. */
export function createClient(settings: RedisSettings): Redis | Cluster {
  const { topology, tls } = settings
  const options = {
    username: settings.username,
    password: settings.password,
    tls,
    protocol: 2,
    disableClientInfo: true,
    maintNotifications: 'disabled',
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    connectTimeout: DEAD_CONNECTION_MS,
    socketTimeout: Math.max(DEAD_CONNECTION_MS, 2 * settings.timeoutMs),
    // A frozen server never closes its end, and must not hold up a shutdown or a failover.
    disconnectTimeout: 100,
    maxLoadingRetryTime: 500,
  } satisfies RedisOptions

  if (topology.kind === 'cluster') {
    const nodes = topology.urls.map((url): Address => addressOf(url, settings))
    return new Cluster(
      nodes.map(({ host, port }): { host: string; port: number } => ({ host, port })),
      {
        // Nodes found later need the credentials too.
        redisOptions: { ...options, username: nodes[0]?.username, password: nodes[0]?.password },
        // Each node connects on first use, so commands must be able to wait for that. They are still sent only once.
        enableOfflineQueue: true,
        retryDelayOnFailover: 0,
        retryDelayOnClusterDown: 0,
        clusterRetryStrategy: retryDelayMs,
        // By default a name is replaced with its address, which the server's certificate does not list.
        dnsLookup: (hostname, done): void => done(null, hostname),
      },
    )
  }

  const single = {
    ...options,
    enableOfflineQueue: false,
    retryStrategy: retryDelayMs,
    // A demoted primary keeps its connections. A new one finds whoever now has its name.
    reconnectOnError: (error): boolean => error.message.includes('READONLY'),
  } satisfies RedisOptions

  if (topology.kind === 'standalone') {
    const address = addressOf(topology.url, settings)
    const servername = isIP(address.host) ? undefined : address.host
    const client = new Redis({ ...single, ...address, tls: tls && { servername, ...tls } })
    // After a refused SELECT, ioredis would carry on in database 0, which may be somebody else's.
    return client.on('error', (error: Error & { command?: { name: string } }): void => {
      if (error.command?.name === 'select') client.disconnect(true)
    })
  }
  return new Redis({
    ...single,
    name: topology.name,
    sentinels: topology.nodes.map((node): { host: string; port: number } => ({ ...node })),
    sentinelUsername: topology.username,
    sentinelPassword: topology.password,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
    sentinelRetryStrategy: retryDelayMs,
    sentinelReconnectStrategy: (): number => SENTINEL_TIMEOUT_MS,
    failoverDetector: true,
  })
}

interface Address {
  readonly host: string
  readonly port: number
  readonly db: number
  readonly username: string | undefined
  readonly password: string | undefined
}

/** Read here, because ioredis would let a URL's query undo the options above. */
function addressOf(text: string, settings: RedisSettings): Address {
  const url = new URL(text)
  return {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || 6379),
    db: Number(url.pathname.slice(1)),
    username: percentDecode(url.username) || settings.username,
    password: percentDecode(url.password) || settings.password,
  }
}
