import { Agent, get } from 'node:http'
import type { Random } from '../../src/clock.ts'
import { CALLER_HEADER } from '../harness/gateway.ts'
import type { Transport } from '../simulator/model/clients.ts'
import { routeOf } from '../simulator/scenario.ts'
import type { PacedClock } from './paced-clock.ts'
import { hostOf, LOOPBACK, ROUTE_HEADER, SERVICE_HEADER } from './wire.ts'

const BAD_GATEWAY = 502
const UNAVAILABLE = 503

export interface Ports {
  /** With none, calls take the replicas in turn. */
  readonly gateways: readonly number[]
  readonly replicas: readonly number[]
}

/** HTTP/1.1 on loopback. A call takes an idle connection or opens one, so it never waits for another call. */
export function overSockets({ gateways, replicas }: Ports, clock: PacedClock, random: Random): Transport {
  const agent = new Agent({ keepAlive: true, maxFreeSockets: Infinity })
  let turn = 0
  return ({ stream, caller }, path, listener): (() => void) => {
    const gateway = stream.direct ? undefined : gateways[stream.gateway ?? Math.floor(random() * gateways.length)]
    const port = gateway ?? replicas[turn++ % replicas.length]
    const headers = { host: hostOf(stream.priority), [CALLER_HEADER]: caller, [ROUTE_HEADER]: routeOf(stream) }
    const fail = (): void => {
      clock.catchUp()
      listener.answered(BAD_GATEWAY)
    }
    const outgoing = get({ host: LOOPBACK, port, path, headers, agent }, (response): void => {
      const { statusCode = BAD_GATEWAY } = response
      response.on('error', fail)
      response.once('data', (): void => {
        clock.catchUp()
        listener.firstByte()
      })
      response.on('end', (): void => {
        clock.catchUp()
        if (statusCode === UNAVAILABLE && !response.headers[SERVICE_HEADER]) listener.refused()
        else listener.answered(statusCode)
      })
    })
    outgoing.on('error', fail)
    return (): void => void outgoing.destroy()
  }
}
