// How a call travels in virtual time.
import type { Fleet, FleetListener } from './fleet.ts'
import type { Transport } from './model/clients.ts'
import type { Network } from './model/network.ts'
import type { Replica } from './model/replica.ts'
import { endpointOf, routeOf, type Scenario } from './scenario.ts'

const BAD_GATEWAY = 502

interface Connection {
  firstByte(): void
  answered(status: number): void
  unreachable(): void
}

/** The connection never hears before this returns, nor after the result has been called to close it. */
function connect(replica: Replica, route: string, network: Network, connection: Connection): () => void {
  let closed = false
  const deliver = (news: () => void): void => {
    network.deliver((): void => {
      if (!closed) news()
    })
  }
  const answered = (status: number): void => deliver((): void => connection.answered(status))
  let leave: (() => void) | undefined
  if (replica.down) deliver(connection.unreachable)
  else {
    const firstByte = (): void => deliver(connection.firstByte)
    leave = replica.call(route, { firstByte, answered, broken: (): void => answered(BAD_GATEWAY) })
  }
  return (): void => {
    closed = true
    leave?.()
  }
}

/** Takes the replicas in turn, whatever their health. */
export function directly(replicas: readonly Replica[], network: Network): Transport {
  let turn = 0
  return ({ stream }, _path, { firstByte, answered }): (() => void) => {
    const unreachable = (): void => answered(BAD_GATEWAY)
    const replica = replicas[turn++ % replicas.length] as Replica
    return connect(replica, routeOf(stream), network, { firstByte, answered, unreachable })
  }
}

export function throughFleet(
  fleet: Fleet,
  scenario: Scenario,
  replicas: readonly Replica[],
  network: Network,
): Transport {
  return (request, path, client): (() => void) => {
    const { stream, caller } = request
    const { pattern: endpoint, holdSlot } = endpointOf(scenario, stream)
    let attempts = 0
    let close: (() => void) | undefined
    const connection: Connection = {
      firstByte(): void {
        call.firstByte()
        client.firstByte()
      },
      answered(status): void {
        call.answered(status)
        client.answered(status)
      },
      unreachable(): void {
        if (attempts > 1) client.answered(BAD_GATEWAY)
        call.unreachable()
      },
    }
    const listener: FleetListener = {
      refused: (): void => (attempts > 0 ? client.answered(BAD_GATEWAY) : client.refused()),
      forward(replica, wouldShed): void {
        attempts++
        request.wouldShed ||= wouldShed
        close = connect(replicas[replica] as Replica, routeOf(stream), network, connection)
      },
    }
    const { priority, gateway } = stream
    const call = fleet.send(gateway, { priority, caller, method: 'GET', path, endpoint, holdSlot }, listener)
    return (): void => {
      close?.()
      call.leave()
    }
  }
}
