import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { CALLER_HEADER, startGateway } from '../harness/gateway.ts'
import { RESULTS } from '../harness/output.ts'
import { freePort, type Started, startProcess, temporaryFolder } from '../harness/processes.ts'
import { startRedis } from '../harness/redis.ts'
import { type RedisFleet, startCluster } from '../harness/redis-cluster.ts'
import type { PeerSettings } from './peers/fastify.ts'
import type { Rig } from './rig.ts'
import { policyOf, type Workload } from './workload.ts'

export const CONTENDERS = {
  spillway: 'Spillway',
  fastify: '@fastify/rate-limit',
  pipelined: '@fastify/rate-limit, auto-pipelined',
  flexible: 'rate-limiter-flexible',
  nginx: 'nginx limit_req, no Redis',
  bare: 'Fastify proxy, no limiter',
}

export type ContenderName = keyof typeof CONTENDERS

export interface Contender {
  readonly label: string
  readonly url: string
  readonly gateway: Started
  /** Its own, so that Redis's CPU time is this contender's alone. */
  readonly redis: RedisFleet
}

export async function startSpillway(label: string, workload: Workload, rig: Rig, profile = label): Promise<Contender> {
  const redis = await (workload.shards > 1 ? startCluster(workload.shards) : startRedis())
  const node = [...rig.pinned, process.execPath, ...rig.nodeFlags(profile)]
  const gateway = await startGateway(policyOf(workload, rig.upstream, redis.url), { node })
  return { label, url: gateway.url, gateway, redis }
}

async function startNginx({ allowance }: Workload, rig: Rig): Promise<Started> {
  const folder = temporaryFolder()
  const address = `127.0.0.1:${await freePort()}`
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind): string => `${kind}_temp_path ${folder}/${kind};`,
  )
  // Its slowest rate is one a minute, and `burst` counts the calls after the first.
  const config = `daemon off; master_process off; pid ${folder}/pid; error_log stderr notice;
events { worker_connections 4096; }
http {
  access_log off; error_log stderr crit; keepalive_requests 100000000; ${temporaryPaths.join(' ')}
  limit_req_zone $http_${CALLER_HEADER.replace('-', '_')} zone=callers:64m rate=1r/m;
  upstream service { server ${new URL(rig.upstream).host}; keepalive 128; keepalive_requests 100000000; }
  server {
    listen ${address};
    location / {
      limit_req zone=callers ${allowance > 1 ? `burst=${allowance - 1} nodelay` : ''}; limit_req_status 429;
      proxy_http_version 1.1; proxy_set_header Connection ""; proxy_pass http://service;
    }
  }
}`
  writeFileSync(join(folder, 'nginx.conf'), config)
  const started = await startProcess([...rig.pinned, 'nginx', '-c', join(folder, 'nginx.conf')], /event method/)
  return { ...started, announced: `http://${address}` }
}

export async function startContender(name: ContenderName, workload: Workload, rig: Rig): Promise<Contender> {
  const label = CONTENDERS[name]
  if (name === 'spillway') return startSpillway(label, workload, rig, workload.allowance > 1 ? 'forward' : 'refuse')
  const redis = await startRedis()
  const startPeer = (limiter: PeerSettings['limiter']): Promise<Started> => {
    const shared = { upstream: rig.upstream, redisUrl: redis.url, callerHeader: CALLER_HEADER }
    const settings: PeerSettings = { ...shared, limiter, perDay: workload.allowance }
    const script = join(RESULTS, 'peers/fastify.js')
    return startProcess([...rig.pinned, process.execPath, script, JSON.stringify(settings)], /^(http:\S+)$/)
  }
  const gateway = await (name === 'nginx' ? startNginx(workload, rig) : startPeer(name))
  return { label, url: gateway.announced, gateway, redis }
}

/** SIGTERM, because Node writes a profile only on a clean exit. */
export async function stopContender({ gateway, redis }: Contender): Promise<void> {
  await gateway.stop('SIGTERM')
  await redis.stop()
}
