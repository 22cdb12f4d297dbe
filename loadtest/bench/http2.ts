import { type ClientHttp2Session, connect } from 'node:http2'
import { figure, percent, table } from '../harness/output.ts'
import { startScript } from '../harness/processes.ts'
import { times } from '../harness/statistics.ts'
import type { Answer } from '../load/tally.ts'
import { startSpillway, stopContender } from './contenders.ts'
import { CONNECTIONS, Driver, type Round } from './driver.ts'
import type { Rig } from './rig.ts'
import { alternate, medianOf, ratios, totalUs, WARM_UP_SECONDS, withRange } from './rounds.ts'
import { Statuses } from './statuses.ts'
import { BASE, callsOf } from './workload.ts'

const SESSIONS = 4

/** Keeps as many requests in flight as `Driver` does, as streams on a few connections. */
class Http2Driver extends Driver {
  #sent = 0

  override async send(count: number, streams = CONNECTIONS): Promise<{ statuses: Statuses; elapsedMs: number }> {
    const statuses = new Statuses()
    const sessions = times(SESSIONS, () => connect(this.contender.url).on('error', (): void => {}))
    const startMs = performance.now()
    let left = count
    const loop = async (session: ClientHttp2Session): Promise<void> => {
      while (!session.destroyed && left-- > 0) statuses.add(await this.#ask(session))
    }
    await Promise.all(times(streams, (index) => loop(sessions[index % SESSIONS] as ClientHttp2Session)))
    for (const session of sessions) setImmediate(() => session.close())
    return { statuses, elapsedMs: performance.now() - startMs }
  }

  #ask(session: ClientHttp2Session): Promise<Answer> {
    const { path, headers } = this.calls(this.#sent++)
    return new Promise((resolve): void => {
      let answer: Answer = 'error'
      const stream = session.request({ ':path': path, ...headers }).resume()
      stream.on('response', (head): void => {
        answer = head[':status'] ?? 'error'
      })
      stream.on('error', (): void => resolve('error')).on('close', (): void => resolve(answer))
    })
  }
}

/** What forwarding costs Spillway with HTTP/2 on one side and on both. */
export async function http2Costs(rig: Rig): Promise<string> {
  const service = await startScript('loadtest/bench/http2-upstream.ts')
  const toHttp2: Rig = { ...rig, upstream: service.announced }
  const drivers = [
    new Driver(await startSpillway('HTTP/1.1 to HTTP/1.1', BASE, rig), callsOf(BASE)),
    new Http2Driver(await startSpillway('HTTP/2 to HTTP/1.1', BASE, rig), callsOf(BASE)),
    new Http2Driver(await startSpillway('HTTP/2 to HTTP/2', { ...BASE, protocol: 'h2' }, toHttp2), callsOf(BASE)),
  ]
  await alternate('warm-up', drivers, 1, (driver) => driver.warmUp(WARM_UP_SECONDS))
  const results = await alternate('HTTP/2', drivers, rig.rounds, (driver) => driver.round(rig.seconds, 200))
  await Promise.all([service.stop(), ...drivers.map(({ contender }) => stopContender(contender))])

  const rows = results.map((rounds, index): string[] => [
    drivers[index]?.contender.label as string,
    figure(medianOf(rounds, 'gatewayUs'), 1),
    figure(medianOf(rounds, 'redisUs'), 1),
    index === 0 ? '' : withRange(ratios(rounds, results[0] as Round[], totalUs)),
    figure(medianOf(rounds, 'rps')),
    percent(medianOf(rounds, 'busy')),
    figure(medianOf(rounds, 'residentMb')),
  ])
  return table(['Spillway', 'Gateway µs', 'Redis µs', 'CPU a request', 'Requests/s', 'Core used', 'Resident MB'], rows)
}
