import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { findProgram } from './programs.mjs'

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

/** Settings for `connectRedis`, with a timeout that a busy machine cannot reach. */
export function redisSettings(url: string, changes = {}) {
  const credentials = { username: undefined, password: undefined, tls: undefined }
  return { topology: { kind: 'standalone', url }, timeoutMs: 20_000, prefix: 'test', ...credentials, ...changes }
}

/**
 * A real redis-server on loopback that keeps nothing on disk.
 * `config` is lines of redis.conf. With `tls`, from `makeCertificates`, it speaks only TLS.
 */
export async function startRedis(options = {}) {
  const { config = [], tls, password, sentinel = false } = options
  const port = options.port ?? (await freePort())
  const folder = mkdtempSync(join(tmpdir(), 'spillway-redis-'))
  const lines = ['bind 127.0.0.1', `dir ${folder}`, ...config]
  if (!sentinel) lines.push('save ""', 'repl-diskless-sync-delay 0')
  if (password) lines.push(`requirepass ${password}`)
  if (tls) {
    for (const [name, text] of Object.entries(tls)) writeFileSync(join(folder, name), text)
    lines.push('port 0', `tls-port ${port}`, 'tls-replication yes', 'tls-cluster yes')
    lines.push(`tls-ca-cert-file ${folder}/ca`, `tls-cert-file ${folder}/cert`, `tls-key-file ${folder}/key`)
  } else lines.push(`port ${port}`)
  writeFileSync(join(folder, 'redis.conf'), lines.join('\n'))

  let child
  const kill = () => child.kill('SIGKILL')
  const start = () =>
    new Promise<void>((resolve, reject) => {
      child = spawn(findProgram('redis-server'), [join(folder, 'redis.conf'), ...(sentinel ? ['--sentinel'] : [])])
      process.once('exit', kill)
      let output = ''
      child.stdout.on('data', (text) => {
        output += text
        if (/Ready to accept connections|Sentinel ID is/.test(output)) resolve()
      })
      child.stderr.on('data', (text) => {
        output += text
      })
      child.on('error', reject).on('close', () => reject(new Error(`redis-server exited:\n${output}`)))
    })
  const crash = async () => {
    process.off('exit', kill)
    if (kill()) await once(child, 'close')
  }
  const stop = async () => {
    await crash()
    rmSync(folder, { recursive: true, force: true })
  }

  try {
    await start()
  } catch (error) {
    await stop()
    // Another process can take a free port before Redis binds it.
    if (options.port || !error.message.includes('Address already in use')) throw error
    return startRedis(options)
  }

  return {
    url: `${tls ? 'rediss' : 'redis'}://127.0.0.1:${port}`,
    port,
    /** Kills it and removes its files. */
    stop,
    /** Kills it. `restart` brings it back empty, on the same port. */
    crash,
    restart: start,
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
    /** One command on a connection of its own, such as `call('KEYS', '*')`. */
    call: (command, ...args) => ask((client) => client.call(command, ...args)),
    callBuffer: (command, ...args) => ask((client) => client.callBuffer(command, ...args)),
  }

  async function ask(send) {
    const address = { host: '127.0.0.1', port, password, tls }
    const client = new Redis({ ...address, protocol: 2, enableReadyCheck: false, retryStrategy: null })
    try {
      return await send(client.on('error', () => {}))
    } finally {
      client.disconnect()
    }
  }
}
