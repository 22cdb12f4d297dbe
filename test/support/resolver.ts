import dns from 'node:dns'
import { isIP } from 'node:net'
import { onTestFinished, vi } from 'vitest'
import { answerOk, upstreamWith } from './gateway-http.ts'

export const NAME = 'api.test'

/**
 * Stands in for the system's resolver, for Node's own connections too. `answer` is NAME's addresses, an error's code,
 * or a function that gives either. With no answer, a look-up hangs.
 */
export function resolverWith(answer) {
  const resolver = { answer, asked: 0 }
  const spy = vi.spyOn(dns, 'lookup').mockImplementation((name, ...rest) => {
    const [callback, { all = false } = {}] = rest.toReversed()
    if (name === NAME) resolver.asked++
    const own = () => (typeof resolver.answer === 'function' ? resolver.answer() : resolver.answer)
    const found = isIP(name) ? [name] : name === NAME ? own() : 'ENOTFOUND'
    const addresses = Array.isArray(found) && found.map((address) => ({ address, family: isIP(address) }))
    if (!addresses) found && process.nextTick(callback, Object.assign(new Error(found), { code: found }))
    else if (all) process.nextTick(callback, null, addresses)
    else process.nextTick(callback, null, addresses[0].address, addresses[0].family)
  })
  onTestFinished(() => spy.mockRestore())
  return resolver
}

/** A service on each of these loopback addresses, all on one port. `listed` is their URL by NAME. */
export async function replicasAt(hosts, handle = answerOk, options = {}) {
  const replicas = []
  for (const host of hosts) replicas.push(await upstreamWith(handle, { ...options, host, port: replicas[0]?.port }))
  const { port } = replicas[0]
  return { replicas, port, listed: `${options.tls ? 'https' : 'http'}://${NAME}:${port}` }
}
