import { type Clock, every, type Timer } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { Upstream } from '../../policy/model.ts'
import type { ReplicaJudge } from '../../shedding/work.ts'
import { http2FaultOf } from './http2-health.ts'
import type { Replica } from './replica.ts'

const INTERVAL_MS = 2000
/** Under the interval, so that no round is skipped for a replica that hangs. */
const TIMEOUT_MS = 1500
/** One failure of a replica that has passed before may be chance. */
const FAILURES = 2

interface Tools {
  readonly clock: Clock
  readonly log: Log
  readonly judge: Pick<ReplicaJudge, 'setUnwell'>
}

/** Asks all of an upstream's replicas for its `healthCheck` path at once, and reports those that fail where others pass. */
export class HealthCheck {
  readonly #upstream: Upstream
  readonly #tools: Tools
  readonly #timer: Timer
  /** In a row. A replica that has never been asked has no entry. */
  readonly #failures = new WeakMap<Replica, number>()
  #replicas: readonly Replica[] = []
  #asking = false
  #failsEverywhere = false
  #closed = false

  constructor(upstream: Upstream, tools: Tools) {
    this.#upstream = upstream
    this.#tools = tools
    this.#timer = every(tools.clock, INTERVAL_MS, () => this.#round())
  }

  /** A new replica may still be starting, so it is asked at once. */
  watch(replicas: readonly Replica[]): void {
    this.#replicas = replicas
    void this.#round()
  }

  close(): void {
    this.#closed = true
    this.#timer.cancel()
  }

  async #round(): Promise<void> {
    if (this.#asking) return
    const replicas = this.#replicas
    this.#asking = true
    const faults = await Promise.all(replicas.map((replica) => this.#faultOf(replica)))
    this.#asking = false
    if (this.#closed) return
    this.#report(replicas, faults)
    if (replicas !== this.#replicas) void this.#round()
  }

  #report(replicas: readonly Replica[], faults: readonly (string | undefined)[]): void {
    const { name, healthCheck: path } = this.#upstream
    const unwell = new Set<string>()
    for (const [index, replica] of replicas.entries()) {
      const failures = faults[index] === undefined ? 0 : (this.#failures.get(replica) ?? FAILURES) + 1
      this.#failures.set(replica, failures)
      if (failures >= FAILURES) unwell.add(replica.url)
    }
    // The fault is then in the check, or in something that all depend on, and the replicas may still serve.
    const failsEverywhere = unwell.size === replicas.length
    if (failsEverywhere) this.#tools.judge.setUnwell(name, new Set())
    else if (faults.includes(undefined)) this.#tools.judge.setUnwell(name, unwell)

    if (failsEverywhere && !this.#failsEverywhere) {
      const fields = { upstream: name, path, cause: faults[0] }
      this.#tools.log.warn(fields, 'the health check fails on every replica, so it ejects none')
    }
    this.#failsEverywhere = failsEverywhere
  }

  /** Undefined if it passes. Each check has a new connection, which a replica that has stopped listening refuses. */
  async #faultOf(replica: Replica): Promise<string | undefined> {
    const { healthCheck: path = '/', host, protocol } = this.#upstream
    const headers = { host, 'user-agent': 'spillway-health-check' }
    const timeout = new AbortController()
    const deadline = this.#tools.clock.after(TIMEOUT_MS, (): void => timeout.abort())
    try {
      return await (protocol === 'h2' ? http2FaultOf : http1FaultOf)(replica, path, headers, timeout.signal)
    } catch (error) {
      return timeout.signal.aborted ? 'no answer in time' : (error as Error).message
    } finally {
      deadline.cancel()
    }
  }
}

async function http1FaultOf(
  replica: Replica,
  path: string,
  headers: Record<string, string | undefined>,
  signal: AbortSignal,
): Promise<string | undefined> {
  const connection = replica.take(true)
  signal.addEventListener('abort', () => connection.destroy())
  try {
    const { statusCode, body } = await connection.client.request({ method: 'GET', path, headers })
    await body.dump()
    return statusCode < 400 ? undefined : `status ${statusCode}`
  } finally {
    connection.destroy()
  }
}
