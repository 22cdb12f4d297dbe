import { sum } from '../harness/statistics.ts'
import type { Scenario } from '../simulator/scenario.ts'

const MAX_GATEWAYS = 3
const MAX_RPS = 1200

/** What is played by default: each shape once, in as many scenarios as fit twelve minutes. */
export const PUBLISHED: readonly string[] = [
  'twice-capacity',
  'overloaded-start',
  'lost-workers',
  'rejects-when-full',
  'freeze',
  'first-surge',
  'slower-in-overload',
  'outside-load',
  'four-cores',
  'newest-first',
  'calm',
  'slower-with-room',
  'long-pauses',
  'late-slow-route',
  'batch-job',
  'unlisted-routes',
  'hundred-routes',
  'cold-cache',
  'login-flood',
  'full-dependency',
  'blocked-workers',
  'two-dependencies',
  'polls-then-overload',
  'polls-go-quiet',
  'token-streams',
  'replica-fails',
  'replica-slows',
  'replica-hangs',
  'unequal-replicas',
  'flooding-caller',
  'flood-in-fleet',
  'visits',
]

/** Why a scenario can be played only in virtual time, if that is so. */
export function obstacleTo(scenario: Scenario): string | undefined {
  if (scenario.shadow || scenario.concurrency) return 'it tests a setting that only Spillway has'
  if (scenario.fleetEvents) return 'gateways or Redis come and go in it'
  if ((scenario.gateways ?? 1) > MAX_GATEWAYS) return `it has more than ${MAX_GATEWAYS} gateways`
  if (peakRps(scenario) > MAX_RPS) return `it sends more than ${MAX_RPS} requests a second`
  return undefined
}

function peakRps({ traffic, seconds }: Scenario): number {
  const rpsAt = (second: number): number =>
    sum(
      traffic.map((stream): number => {
        const { from = 0, to = seconds, steps = 1 } = stream
        return 'rps' in stream && from <= second && second < to ? steps * stream.rps : 0
      }),
    )
  return Math.max(...traffic.map(({ from = 0 }): number => rpsAt(from)))
}
