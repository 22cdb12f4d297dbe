import type { Random } from '../../src/clock.ts'
import { PRIORITIES, type Priority } from '../../src/policy/priority.ts'
import { CALLER_HEADER, CALLERS_BY_HEADER, startGateway } from '../harness/gateway.ts'
import { startScript } from '../harness/processes.ts'
import { autocannonClient, type Call } from './clients.ts'
import { type Load, offer, type Stream } from './offer.ts'
import type { Tally } from './tally.ts'

export const WORKERS = 10
export const SERVICE_MS = 50
export const TIMEOUT_SECONDS = 1
const CALLERS = 50

export const CAPACITY_RPS = (WORKERS * 1000) / SERVICE_MS
export const CLASS_SHARES: Record<Priority, number> = { critical: 0.1, interactive: 0.25, background: 0.35, bulk: 0.3 }

/** Calls to `/GROUP` from this many callers. */
export function streamOf(group: string, weight: number, callers: number): Stream {
  const call = (random: Random): Call => {
    const caller = `${group}-${Math.floor(random() * callers)}`
    return { method: 'GET', path: `/${group}`, headers: { [CALLER_HEADER]: caller } }
  }
  return { group, weight, call }
}

export const CLASS_STREAMS = PRIORITIES.map((priority): Stream => streamOf(priority, CLASS_SHARES[priority], CALLERS))

/** It names each endpoint's class, and says nothing of capacity or latency. */
export const CLASS_POLICY = {
  callers: CALLERS_BY_HEADER,
  endpoints: PRIORITIES.map((priority): object => ({ match: `GET /${priority}`, priority })),
}

export interface Trial extends Load {
  readonly label: string
  /** All but `upstream`. Without one, the service is unprotected. */
  readonly policy?: object
  /** Runs beside the load, from its start. */
  readonly meanwhile?: () => Promise<void>
}

/** Offers a load to a fresh service. */
export async function overload(trial: Trial): Promise<Tally> {
  const service = await startScript('loadtest/load/service.ts', String(WORKERS), String(SERVICE_MS))
  const upstream = service.announced
  const gateway = trial.policy && (await startGateway({ upstream, ...trial.policy }))

  const send = autocannonClient(gateway?.url ?? upstream, TIMEOUT_SECONDS)
  const startUnixMs = Date.now()
  const [tally] = await Promise.all([offer(trial.label, trial, send), trial.meanwhile?.()])
  const finished = (await (await fetch(`${upstream}/finished`)).json()) as [group: string, unixMs: number][]
  for (const [group, unixMs] of finished) tally.finished(group, unixMs - startUnixMs)

  await Promise.all([gateway?.stop(), service.stop()])
  return tally
}
