import { relative } from 'node:path'
import type { Command } from 'commander'
import type { Demo } from '../demo/demo.ts'
import { type AddressOptions, createLog, handleSignals, withAddressOptions } from './serve.ts'

function welcome({ url, adminUrl, token, capacityRps, policyPath }: Demo): string {
  return `
Spillway is listening on ${url}
Behind it is a sample shop that can serve ${capacityRps} requests a second.

Call the shop, and see your allowance in the RateLimit headers:
  curl -i ${url}/

A checkout is critical, so it is the last to be shed:
  curl -i -X POST -H 'x-api-key: demo-paid-key' ${url}/checkout

A search costs 20 of the free tier's 600 tokens a minute, so the last of these get 429:
  curl -s -H 'x-api-key: demo-free-key' '${url}/search?q=[1-40]'

Ask why that caller was refused:
  curl -H 'authorization: Bearer ${token}' ${adminUrl}/api/callers/demo-free

From the dashboard, overload the shop, flood its search alone, or break a replica:
  ${adminUrl}/#token=${token}

Edits to ${relative('', policyPath)} apply as you save. Ctrl-C stops the demo.
`
}

export function registerDemo(program: Command): void {
  const command = program.command('demo').description('run the gateway before a sample shop, counting in memory')
  withAddressOptions(command).action(async ({ listen, admin }: AddressOptions): Promise<void> => {
    const { startDemo } = await import('../demo/demo.ts')
    const log = createLog()
    const demo = await startDemo({ env: process.env, listen, admin, log })
    handleSignals(demo, log)
    console.log(welcome(demo))
  })
}
