import { type ByFamily, CALLER_PREFIX, familyOf, parseNetwork } from '../address-ranges.ts'
import { resolveCallerId } from '../caller-id.ts'
import type { CallerSource } from '../model.ts'
import type { WrittenNumbers } from '../schema/limits.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import { listOf, nearest } from '../text/wording.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

export interface Override {
  readonly callerId: string
  readonly limitName: string
  readonly numbers: WrittenNumbers
  readonly path: Path
}

/** To compare a name with every id of a longer list would stall a reload. */
const MAX_SUGGESTED_IDS = 1000

export function compileOverrides(draft: Draft, policy: WrittenPolicy, sources: readonly CallerSource[]): Override[] {
  const names = new Set(Object.keys({ ...policy.tiers, ...policy.limits }))
  const areNamesKnown = (['tiers', 'limits'] as const).every((key): boolean => !!policy[key] || draft.isWhole([key]))
  const lines = new Map<string, number>()
  const overrides: Override[] = []
  const keyFiles = sources.filter((source): boolean => source.kind === 'apiKey' && source.origin !== undefined)
  for (const [writtenId, byLimit] of Object.entries(policy.overrides ?? {})) {
    const callerPath = ['overrides', writtenId]
    const callerId = resolveCallerId(sources, writtenId)
    if (draft.isWhole(['callers'])) checkCaller(draft, writtenId, callerId, sources)
    if (callerId !== undefined && lines.has(callerId)) {
      draft.error(callerPath, `the same caller is on line ${lines.get(callerId)}; keep one`, 'key')
    }
    if (callerId !== undefined) lines.set(callerId, draft.line(callerPath))
    // A key that has just left its file works for a few seconds more, and its override must last as long.
    const callerIds = callerId === undefined ? keyFiles.map(({ name }): string => `${name}:${writtenId}`) : [callerId]
    for (const [limitName, numbers] of Object.entries(byLimit ?? {})) {
      const path = [...callerPath, limitName]
      if (!names.has(limitName) && areNamesKnown) draft.unknownName(path, 'limit or tier', limitName, names, 'key')
      else if (numbers) for (const id of callerIds) overrides.push({ callerId: id, limitName, numbers, path })
    }
  }
  return overrides
}

/** The prefix lengths of the addresses and networks that these are for, longest first. */
export function prefixesOf(overrides: readonly Override[]): ByFamily<number[]> {
  const lengths = { v4: new Set<number>(), v6: new Set<number>() }
  for (const { callerId } of overrides) {
    const network = callerId.startsWith('ip:') && parseNetwork(callerId.slice(3))
    if (network) lengths[familyOf(network.address)].add(network.prefixBits ?? CALLER_PREFIX.v4)
  }
  const longestFirst = (a: number, b: number): number => b - a
  return { v4: [...lengths.v4].sort(longestFirst), v6: [...lengths.v6].sort(longestFirst) }
}

function checkCaller(
  draft: Draft,
  writtenId: string,
  callerId: string | undefined,
  sources: readonly CallerSource[],
): void {
  const source = sources.find(({ name }): boolean => callerId?.startsWith(`${name}:`) === true)
  const bareId = source ? (callerId?.slice(source.name.length + 1) ?? '') : writtenId
  if (callerId !== undefined && (source?.kind !== 'apiKey' || source.keys.hasId(bareId))) return
  const keyLists = (source ? [source] : sources).filter((candidate): boolean => candidate.kind === 'apiKey')
  if (keyLists.some((list): boolean => list.kind === 'apiKey' && list.isAwaited === true)) return
  const guess = nearest(bareId, keyLists.flatMap(idsToSuggest))
  const forms = listOf([...sources.map(({ name }): string => `${name}:ID`), 'ip:ADDRESS', 'ip:NETWORK/BITS'])
  const expected = source ? `no key of "${source.name}" has this id` : `expected ${forms}`
  const message = `unknown caller "${writtenId}"; ${guess && guess !== bareId ? `did you mean "${guess}"?` : expected}`
  const path = ['overrides', writtenId]
  // Taking a key out of its file must revoke it, and an error here would keep the old policy running.
  const mayBeRevoked = keyLists.some((list): boolean => list.kind === 'apiKey' && list.origin !== undefined)
  if (mayBeRevoked) draft.warn(path, message)
  else draft.error(path, message, 'key')
}

function idsToSuggest(source: CallerSource): string[] {
  if (source.kind !== 'apiKey' || source.keys.size > MAX_SUGGESTED_IDS) return []
  return [...source.keys.entries()].map(([, { id }]): string => id)
}
