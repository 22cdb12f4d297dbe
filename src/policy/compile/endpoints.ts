import { exactSpelling } from '../matching/pattern.ts'
import type { Endpoint, Upstream } from '../model.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import type { Draft } from './draft.ts'

export function builtInEndpoint(name: string): Endpoint {
  return {
    name,
    cost: 1,
    priority: 'interactive',
    exempt: false,
    holdSlot: false,
    timeoutMs: undefined,
    host: undefined,
    upstream: undefined,
    exemptSpelling: undefined,
    pattern: undefined,
    line: undefined,
  }
}

export function compileEndpoints(
  draft: Draft,
  policy: WrittenPolicy,
  upstreams: ReadonlyMap<string, Upstream>,
): Endpoint[] {
  const byShape = new Map<string, Endpoint>()
  for (const [index, written] of (policy.endpoints ?? []).entries()) {
    if (written === undefined) continue
    const path = ['endpoints', index]
    const { host, timeout: timeoutMs, cost = 1, priority = 'interactive', exempt = false, holdSlot = false } = written
    const upstream = written.upstream === undefined ? undefined : upstreams.get(written.upstream)
    if (
      written.upstream !== undefined &&
      upstream === undefined &&
      (policy.upstreams || draft.isWhole(['upstreams']))
    ) {
      draft.unknownName([...path, 'upstream'], 'upstream', written.upstream, upstreams.keys())
    }
    for (const [position, pattern] of written.match.entries()) {
      const at = [...path, 'match', position]
      const name = host === undefined ? pattern.text : pattern.text.replace('/', `${host}/`)
      const { method, segments, rest, tailLength, globs } = pattern
      const shape = JSON.stringify([host, method, segments, rest, tailLength, [...globs]])
      const rival = byShape.get(shape)
      if (rival === undefined) {
        const exemptSpelling = exempt ? exactSpelling(pattern) : undefined
        const line = draft.line(at)
        const settings = { cost, priority, exempt, holdSlot, timeoutMs, host, upstream }
        byShape.set(shape, { name, ...settings, exemptSpelling, pattern, line })
      } else if (draft.isWhole([...path, 'host'])) {
        const tie = `"${name}" ties with "${rival.name}" on line ${rival.line}`
        draft.error(at, `${tie}: both match the same requests, so remove one or make it more specific`)
      }
    }
  }
  return [...byShape.values()]
}
