import type { LookupAddress } from 'node:dns'
import { connect } from 'node:net'

const CONNECT_WAIT_MS = 500

/**
 * Chooses between a name's IPv4 and IPv6 addresses, which are usually the same servers twice.
 * It takes the resolver's first family in which some address accepts a connection.
 */
export class FamilyChoice {
  readonly #port: number
  /** It is not tried again until a call fails, since some servers log each connection that sends nothing. */
  #working: number | undefined

  constructor(port: number) {
    this.#port = port
  }

  async among(answer: readonly LookupAddress[]): Promise<string[]> {
    const families = [...new Set(answer.map(({ family }): number => family))]
    const addressesIn = (family: number | undefined): string[] =>
      answer.filter((each): boolean => each.family === family).map(({ address }): string => address)
    for (const family of families.length > 1 ? families : []) {
      if (family !== this.#working && !(await anyAccepts(addressesIn(family), this.#port))) continue
      this.#working = family
      return addressesIn(family)
    }
    return addressesIn(families[0])
  }

  doubt(): void {
    this.#working = undefined
  }
}

async function anyAccepts(addresses: readonly string[], port: number): Promise<boolean> {
  const attempts = addresses.map(
    (host): Promise<boolean> =>
      new Promise((resolve, reject): void => {
        const socket = connect({ host, port, timeout: CONNECT_WAIT_MS }, (): void => {
          resolve(true)
          socket.destroy()
        })
        socket.on('timeout', () => socket.destroy())
        socket.on('error', reject).on('close', reject)
      }),
  )
  return Promise.any(attempts).catch((): boolean => false)
}
