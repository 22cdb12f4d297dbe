import { fork } from 'node:child_process'
import { join } from 'node:path'
import { ROOT } from '../harness/processes.ts'
import type { Request } from '../simulator/model/clients.ts'
import type { Scenario } from '../simulator/scenario.ts'

export interface Script {
  readonly scenario: Scenario
  readonly seed: number
}

export interface Played {
  readonly requests: readonly Request[]
  /** The furthest that the clients and the service fell behind real time. */
  readonly lagMs: number
}

export interface Player {
  readonly replicaPorts: readonly number[]
  /** Starts the scenario's time. With no ports, the clients call the service itself. */
  play(gatewayPorts: readonly number[]): Promise<Played>
  stop(): void
}

/** A scenario's service, listening, and its clients, waiting. Their process ends when this one does. */
export async function startPlayer(script: Script): Promise<Player> {
  // JSON would lose Infinity.
  const options = { cwd: ROOT, execArgv: ['--import', 'tsx'], serialization: 'advanced' as const }
  const child = fork(join(import.meta.dirname, 'player-process.ts'), options)
  const ended = new Promise<never>((_, reject): void => {
    child
      .on('error', reject)
      .on('exit', (): void => reject(new Error("A scenario's service and clients have crashed.")))
  })
  const ask = <Answer>(message?: object): Promise<Answer> => {
    if (message) child.send(message)
    return Promise.race([ended, new Promise<Answer>((resolve): unknown => child.once('message', resolve))])
  }
  await ask()
  return { replicaPorts: await ask(script), play: ask, stop: (): void => void child.kill() }
}
