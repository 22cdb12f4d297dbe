import { Redis } from 'ioredis'
import { InputError } from '../../src/commands/input-error.ts'
import { freePort, isInstalled, type Started, startProcess, temporaryFolder } from './processes.ts'

export interface RedisServer extends Started {
  readonly url: string
  readonly port: number
  /** Runs `use` on a connection of its own. */
  ask<Result>(use: (client: Redis) => Promise<Result>): Promise<Result>
}

/** An empty redis-server on loopback that keeps nothing on disk. Give a dead one's port to restart it. */
export async function startRedis(samePort?: number): Promise<RedisServer> {
  if (!isInstalled('redis-server')) {
    throw new InputError('This run needs redis-server: `sudo apt-get install redis-server` or `brew install redis`.')
  }
  const port = samePort ?? (await freePort())
  const settings = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', '--dir', temporaryFolder()]
  const started = await startProcess(['redis-server', ...settings], /Ready to accept connections/)
  const url = `redis://127.0.0.1:${port}`
  async function ask<Result>(use: (client: Redis) => Promise<Result>): Promise<Result> {
    const client = new Redis(url, { protocol: 2, retryStrategy: null })
    try {
      return await use(client)
    } finally {
      client.disconnect()
    }
  }
  return { ...started, url, port, ask }
}
