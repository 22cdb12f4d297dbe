import { describeWhen } from '../matching/condition.ts'
import { exactSpelling } from '../matching/pattern.ts'
import type { Endpoint, Upstream } from '../model.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import { compileWhen } from './conditions.ts'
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
    when: [],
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
    const when = compileWhen(draft, [...path, 'when'], written.when)
    const conditions = when.map(({ key, globs }): unknown => [key, globs.toSorted()])
    for (const [position, pattern] of written.match.entries()) {
      const at = [...path, 'match', position]
      const name = (host === undefined ? pattern.text : pattern.text.replace('/', `${host}/`)) + describeWhen(when)
      const { method, segments, rest, tailLength, globs } = pattern
      const shape = JSON.stringify([host, method, segments, rest, tailLength, [...globs], conditions])
      const rival = byShape.get(shape)
      if (rival === undefined) {
        const exemptSpelling = exempt ? exactSpelling(pattern) : undefined
        const line = draft.line(at)
        const settings = { cost, priority, exempt, holdSlot, timeoutMs, host, when, upstream }
        byShape.set(shape, { name, ...settings, exemptSpelling, pattern, line })
      } else if (
        draft.isWhole([...path, 'host']) &&
        when.length === Object.keys(written.when ?? {}).length &&
        draft.isWhole([...path, 'when'])
      ) {
        const tie = `"${name}" ties with "${rival.name}" on line ${rival.line}`
        draft.error(at, `${tie}: both match the same requests, so remove one or make it more specific`)
      }
    }
  }
  return [...byShape.values()]
}
