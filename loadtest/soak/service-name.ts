import { renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { temporaryFolder } from '../harness/processes.ts'

export const SERVICE_NAME = 'service.test'

/** A name whose address the soak can change. Only the gateways know it, so the system's resolver needs no setting. */
export class ServiceName {
  readonly #path = join(temporaryFolder(), 'address')

  /** A module for a gateway to run before it starts. */
  get resolver(): string {
    return `import dns from 'node:dns'
import { readFileSync } from 'node:fs'
const { lookup } = dns
dns.lookup = (name, ...rest) =>
  lookup(name === '${SERVICE_NAME}' ? readFileSync(${JSON.stringify(this.#path)}, 'utf8') : name, ...rest)`
  }

  pointTo(address: string): void {
    writeFileSync(`${this.#path}.new`, address)
    renameSync(`${this.#path}.new`, this.#path)
  }
}
