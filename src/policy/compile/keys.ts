import { hash } from 'node:crypto'
import type { z } from 'zod'
import type { CallerFields, Tier } from '../model.ts'
import { keyListSchema } from '../schema/callers.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

/** Undefined when `tiers` could not be read, so that no name can be judged. */
export type Tiers = ReadonlyMap<string, Tier> | undefined

export interface Key {
  readonly digest: string
  readonly caller: CallerFields
  readonly line: number
}

const ITEM_START = /^(?=-\s)/m
const LINE_BREAK = /\r\n?|\n/g
/** Anchors, aliases and the environment tie an item's meaning to more than its own text. */
const NOT_SELF_CONTAINED = /[&*$]/

/** For each key file, the items of its last good read, by the digest of their text. */
const lastRead = new Map<string, ReadonlyMap<string, Key>>()

/** Returns `known`, which are keys of the same file that need no reading, and then those of the list. */
export function compileKeyList(
  draft: Draft,
  path: Path,
  list: z.output<typeof keyListSchema>,
  tiers: Tiers,
  known: readonly Key[] = [],
): Key[] {
  const keys = new Map(known.map((key): [string, Key] => [key.digest, key]))
  for (const [index, entry] of list.entries()) {
    if (entry === undefined) continue
    const at = [...path, index]
    const { id, tier, org, key, sha256 } = entry
    draft.checkOneOf(at, entry, ['key', 'sha256'], 'key or sha256')
    if (tier !== undefined && tiers && !tiers.has(tier)) draft.unknownName([...at, 'tier'], 'tier', tier, tiers.keys())
    // An entry whose key is at fault still lists its id, so that an override of it is not reported too.
    const digest = key === undefined ? (sha256?.toLowerCase() ?? `#${index}`) : hash('sha256', key)
    const twin = keys.get(digest)
    if (twin) draft.error(at, `the same key is on line ${twin.line}; a key names one caller`)
    keys.set(digest, { digest, caller: { id, tier, org }, line: draft.line(at) })
  }
  return [...keys.values()]
}

/**
 * Parsing tens of thousands of keys takes seconds, in which a reloading gateway serves nobody. So the items that have
 * not changed since the last read are blanked, which leaves the rest on their lines, and only the rest are parsed.
 */
export function compileKeyFile(policy: Draft, text: string, name: string, tiers: Tiers): Key[] {
  const earlier = lastRead.get(name)
  const textDigests = new Map<number, string>()
  const known = new Map<string, Key>()
  let changed = ''
  let line = 1
  for (const item of text.split(ITEM_START)) {
    const lineBreaks = item.match(LINE_BREAK)?.length ?? 0
    const textDigest = hash('sha256', item)
    if (item.startsWith('- ') && !NOT_SELF_CONTAINED.test(item)) textDigests.set(line, textDigest)
    const key = known.has(textDigest) ? undefined : earlier?.get(textDigest)
    const isKnown = key !== undefined && (key.caller.tier === undefined || tiers?.has(key.caller.tier))
    if (isKnown) known.set(textDigest, { ...key, line })
    changed += isKnown ? '\n'.repeat(lineBreaks) : item
    line += lineBreaks
  }

  const problemsBefore = policy.problemCount
  const file = policy.include(changed, name)
  const list = file.read(keyListSchema, known.size > 0 ? [] : undefined) ?? []
  const keys = compileKeyList(file, [], list, tiers, [...known.values()]).sort((a, b): number => a.line - b.line)
  if (policy.problemCount > problemsBefore) return keys

  const read = new Map<string, Key>()
  for (const key of keys) {
    const textDigest = textDigests.get(key.line)
    if (textDigest !== undefined) read.set(textDigest, key)
    // The policy's digest has the file's text, but not what the environment put into it.
    else policy.addToDigest(key)
  }
  lastRead.set(name, read)
  return keys
}
