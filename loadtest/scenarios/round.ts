import { watchStolenShare } from '../bench/stolen-time.ts'
import { type Checked, shortfalls } from '../simulator/checks.ts'
import type { Request } from '../simulator/model/clients.ts'
import { type Contender, type Gateways, NO_GATEWAY } from './contenders.ts'
import { type Played, type Player, startPlayer } from './player.ts'

export interface Entry {
  readonly name: string
  readonly scenario: Checked
}

export interface Result extends Played {
  /** One line for each check that it missed. */
  readonly missed: readonly string[]
}

export interface Row extends Entry {
  /** In the order of the contenders. */
  readonly results: readonly Result[]
  /** NaN where it cannot be measured. */
  readonly stolenShare: number
}

interface Rig {
  readonly player: Player
  readonly gateways: Gateways
}

/**
 * Plays scenarios side by side, each contender with a service of its own. No load is sent until every process is up,
 * so that none starts at the expense of a run. `NO_GATEWAY` must be a contender, since some checks compare with it.
 */
export async function playRound(
  entries: readonly Entry[],
  contenders: readonly Contender[],
  seed: number,
): Promise<Row[]> {
  const prepare = ({ scenario }: Entry): Promise<Rig[]> =>
    Promise.all(contenders.map((contender): Promise<Rig> => startRig(contender, scenario, seed)))
  const prepared = await Promise.all(entries.map(prepare))

  return Promise.all(
    entries.map(async (entry, index): Promise<Row> => {
      const stolenShare = watchStolenShare()
      const played = await Promise.all((prepared[index] as Rig[]).map(playAndStop))
      const withoutGateway = (): readonly Request[] => (played[contenders.indexOf(NO_GATEWAY)] as Played).requests
      const results = played.map(
        (each): Result => ({ ...each, missed: shortfalls(entry.scenario.checks, { ...each, withoutGateway }) }),
      )
      return { ...entry, results, stolenShare: stolenShare() }
    }),
  )
}

async function startRig(contender: Contender, checked: Checked, seed: number): Promise<Rig> {
  // Checks are functions, which cannot be sent to another process.
  const { checks: _checks, ...scenario } = checked
  const player = await startPlayer({ scenario, seed })
  return { player, gateways: await contender.start(checked, player.replicaPorts) }
}

async function playAndStop({ player, gateways }: Rig): Promise<Played> {
  try {
    return await player.play(gateways.ports)
  } finally {
    player.stop()
    await Promise.all(gateways.processes.map((started): Promise<unknown> => started.stop()))
  }
}
