import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { CALLERS_BY_HEADER, type Gateway, startGateway } from '../harness/gateway.ts'
import { freePort, type Started, startProcess, temporaryFolder } from '../harness/processes.ts'
import { startRedis } from '../harness/redis.ts'
import { times } from '../harness/statistics.ts'
import type { Checked } from '../simulator/checks.ts'
import { endpointOf } from '../simulator/scenario.ts'
import { haproxyConfig } from './haproxy-config.ts'
import { hostOf, LOOPBACK } from './wire.ts'

/** What stands between a scenario's clients and its service. */
export interface Gateways {
  readonly ports: readonly number[]
  readonly processes: readonly Started[]
}

export interface Contender {
  readonly label: string
  start(scenario: Checked, replicaPorts: readonly number[]): Promise<Gateways>
}

/** It names classes, and says nothing of capacity, latency or which routes share a bottleneck. */
function policyOf(scenario: Checked, replicaPorts: readonly number[]): object {
  const endpoints = new Map<string, object>()
  for (const stream of scenario.traffic) {
    const { priority } = stream
    const { pattern: match, holdSlot } = endpointOf(scenario, stream)
    endpoints.set(`${priority} ${match}`, { match, host: hostOf(priority), priority, holdSlot })
  }
  const upstream = replicaPorts.map((port): string => `http://${LOOPBACK}:${port}`)
  return { upstream, callers: CALLERS_BY_HEADER, endpoints: [...endpoints.values()] }
}

export const SPILLWAY: Contender = {
  label: 'Spillway',
  async start(scenario, replicaPorts): Promise<Gateways> {
    const { gateways: count = 1 } = scenario
    const redis = count > 1 ? await startRedis() : undefined
    const policy = { ...policyOf(scenario, replicaPorts), redis: redis?.url }
    const gateways = await Promise.all(times(count, (): Promise<Gateway> => startGateway(policy)))
    const ports = gateways.map(({ url }): number => Number(new URL(url).port))
    return { ports, processes: redis ? [...gateways, redis] : gateways }
  },
}

export const HAPROXY: Contender = {
  label: 'HAProxy',
  async start(scenario, replicaPorts): Promise<Gateways> {
    const ports: number[] = []
    const processes: Started[] = []
    while (ports.length < (scenario.gateways ?? 1)) {
      const port = await freePort()
      const path = join(temporaryFolder(), 'haproxy.cfg')
      writeFileSync(path, haproxyConfig(scenario, port, replicaPorts))
      // Only with a master process (-W) does it say when it is listening. SIGTERM lets the master reap its worker.
      const master = await startProcess(['haproxy', '-W', '-db', '-f', path], /Loading success/)
      processes.push({ ...master, stop: (): Promise<number | null> => master.stop('SIGTERM') })
      ports.push(port)
    }
    return { ports, processes }
  },
}

export const NO_GATEWAY: Contender = {
  label: 'No gateway',
  start: async (): Promise<Gateways> => ({ ports: [], processes: [] }),
}
