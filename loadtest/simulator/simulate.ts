import { VirtualClock } from '../../src/virtual-clock.ts'
import { seededRandom } from '../../test/support/random.ts'
import type { Run } from './checks.ts'
import { Fleet } from './fleet.ts'
import { Clients, type Request, type Transport } from './model/clients.ts'
import { Network } from './model/network.ts'
import { Service } from './model/service.ts'
import type { FleetEvent, Scenario } from './scenario.ts'
import { directly, throughFleet } from './transports.ts'

const STEP_MS = 100
/** Added to the seed, so that the clients, the service and the gateways draw different numbers. */
const SERVICE_SEED = 1_000_000
const FLEET_SEED = 2_000_000
const NETWORK_SEED = 3_000_000

export interface World {
  readonly service: Service
  readonly fleet: Fleet
}

export interface Simulation extends Run {
  readonly redisBytes: number
  readonly redisCalls: number
}

/** Plays a scenario through the production shedding code. `watch` is called every 100 virtual ms. */
export function simulate(scenario: Scenario, seed: number, watch?: (world: World, second: number) => void): Simulation {
  const clock = new VirtualClock()
  const service = new Service(scenario, clock, seededRandom(SERVICE_SEED + seed))
  const fleet = new Fleet(scenario, clock, seededRandom(FLEET_SEED + seed))
  for (let index = 0; index < (scenario.gateways ?? 1); index++) fleet.start(index)
  for (const event of scenario.fleetEvents ?? []) clock.after(1000 * event.at, (): void => apply(event, fleet))

  const network = new Network(scenario.noiseMs ?? 0, clock, seededRandom(NETWORK_SEED + seed))
  const around = directly(service.replicas, network)
  const through = throughFleet(fleet, scenario, service.replicas, network)
  const transport: Transport = (request, path, listener): (() => void) =>
    (request.stream.direct ? around : through)(request, path, listener)
  const clients = new Clients(scenario, seed, clock, transport)
  while (!clients.done) {
    clock.advance(STEP_MS)
    watch?.({ service, fleet }, clock.nowMs() / 1000)
  }

  let unprotected: readonly Request[] | undefined
  const withoutGateway = (): readonly Request[] => {
    unprotected ??= simulateWithoutGateway(scenario, seed)
    return unprotected
  }
  return { requests: clients.requests, withoutGateway, redisBytes: fleet.redisBytes, redisCalls: fleet.redisCalls }
}

/** The same arrivals, sent straight to the service. */
export function simulateWithoutGateway(scenario: Scenario, seed: number): Request[] {
  const clock = new VirtualClock()
  const service = new Service(scenario, clock, seededRandom(SERVICE_SEED + seed))
  const network = new Network(scenario.noiseMs ?? 0, clock, seededRandom(NETWORK_SEED + seed))
  const clients = new Clients(scenario, seed, clock, directly(service.replicas, network))
  while (!clients.done) clock.advance(STEP_MS)
  return clients.requests
}

function apply(event: FleetEvent, fleet: Fleet): void {
  if ('crash' in event) fleet.crash(event.crash)
  else if ('join' in event) fleet.start(event.join, event.changes)
  else fleet.connected = event.redis === 'back'
}
