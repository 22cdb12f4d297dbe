import { renameSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { stringify } from 'yaml'
import { type Gateway, startGateway } from '../harness/gateway.ts'
import { type Started, startScript } from '../harness/processes.ts'
import { type RedisServer, startRedis } from '../harness/redis.ts'
import { soakPolicy } from './policy.ts'
import { SERVICE_NAME, ServiceName } from './service-name.ts'

const OUTAGE_MS = 1500
/** Ample for a gateway to notice that its file has changed. */
const NOTICE_MS = 1500
/** A gateway has ten seconds to follow a name, and the longest stream ends well within the rest. */
const DRAIN_MS = 30_000
const LOOK_UP_MS = 2500
/** A leak shows only in what is left after a collection, so each gateway gets this before it starts. */
const MEMORY_PROBE = `process.on('SIGUSR2', () => {
  gc()
  console.log(JSON.stringify({ memory: process.memoryUsage() }))
})`
/** The errors that the injected faults should make a gateway log. */
const EXPECTED_ERROR = /^(Redis is unavailable|Redis has lost its data|policy not reloaded)/

export interface Watched extends Gateway {
  readonly liveMb: number[]
  readonly residentMb: number[]
  readonly strayLines: string[]
}

async function startWatched(policy: object, name: ServiceName): Promise<Watched> {
  const seen = { liveMb: [] as number[], residentMb: [] as number[], strayLines: [] as string[] }
  function onLine(line: string): void {
    const { memory, level, msg = '' } = line.startsWith('{"') ? JSON.parse(line) : ({ level: 'error' } as const)
    if (level === 'error' && !EXPECTED_ERROR.test(msg)) seen.strayLines.push(line)
    if (!memory) return
    seen.liveMb.push((memory.heapUsed + memory.external) / 1e6)
    seen.residentMb.push(memory.rss / 1e6)
  }
  const preload = (code: string): string => `--import=data:text/javascript,${encodeURIComponent(code)}`
  const node = [process.execPath, '--expose-gc', preload(MEMORY_PROBE), preload(name.resolver)]
  return { ...(await startGateway(policy, { node, onLine })), ...seen }
}

const startReplica = (port = '0', host = '127.0.0.1'): Promise<Started> =>
  startScript('loadtest/soak/upstream.ts', port, host)

/** Two gateways, their Redis and two replicas of a service, and what can be done to them. The second is listed by name. */
export class Fleet {
  readonly gateways: Watched[] = []
  readonly replicas: Started[]
  redis: RedisServer
  #generation = 0
  #restarts = 0
  #moves = 0
  readonly #name = new ServiceName()

  private constructor(redis: RedisServer, replicas: Started[]) {
    this.redis = redis
    this.replicas = replicas
    this.#name.pointTo('127.0.0.1')
  }

  static async start(): Promise<Fleet> {
    const fleet = new Fleet(await startRedis(), await Promise.all([startReplica(), startReplica()]))
    const start = (): Promise<Watched> => startWatched(fleet.#policy(), fleet.#name)
    fleet.gateways.push(...(await Promise.all([start(), start()])))
    return fleet
  }

  async reload(): Promise<void> {
    this.#generation++
    this.#save(this.#policy())
    await sleep(NOTICE_MS)
  }

  async reloadBadly(): Promise<void> {
    this.#save({ ...this.#policy(), misspelt: true })
    await sleep(NOTICE_MS)
    this.#save(this.#policy())
    for (const gateway of this.gateways) gateway.signal('SIGHUP')
  }

  async killRedis(): Promise<void> {
    await this.redis.stop()
    await sleep(OUTAGE_MS)
    this.redis = await startRedis(this.redis.port)
  }

  async freezeRedis(): Promise<void> {
    this.redis.signal('SIGSTOP')
    await sleep(OUTAGE_MS)
    this.redis.signal('SIGCONT')
  }

  async flushRedis(): Promise<void> {
    await this.redis.ask((client) => client.flushall())
  }

  async restartReplica(): Promise<void> {
    const index = this.#restarts++ % this.replicas.length
    const replica = this.replicas[index] as Started
    await replica.stop()
    await sleep(OUTAGE_MS)
    const { port, hostname } = new URL(replica.announced)
    this.replicas[index] = await startReplica(port, hostname)
  }

  /** As in a rollout: a replica starts at a new address, the name moves there, and the old one stops once it is idle. */
  async moveReplica(): Promise<void> {
    const old = this.replicas[1] as Started
    const address = `127.0.0.${2 + (this.#moves++ % 250)}`
    this.replicas[1] = await startReplica(new URL(old.announced).port, address)
    this.#name.pointTo(address)
    const endMs = performance.now() + DRAIN_MS
    await sleep(LOOK_UP_MS)
    while (performance.now() < endMs && (await (await fetch(`${old.announced}/open`)).text()) !== '0') await sleep(250)
    await old.stop()
  }

  #policy(): object {
    const [first, second] = this.replicas as [Started, Started]
    const urls = [first.announced, `http://${SERVICE_NAME}:${new URL(second.announced).port}`]
    return soakPolicy(urls, this.redis.url, this.#generation)
  }

  #save(policy: object): void {
    for (const { policyPath } of this.gateways) {
      writeFileSync(`${policyPath}.new`, stringify(policy))
      renameSync(`${policyPath}.new`, policyPath)
    }
  }
}
