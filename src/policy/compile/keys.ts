import type { z } from 'zod'
import { digestOfKey, type KeyList, NO_KEYS } from '../keys/key-list.ts'
import { nameOf } from '../keys/origin.ts'
import { KeyPacker, KeyTable } from '../keys/table.ts'
import type { ApiKeySource, KeyOrigin, Tier } from '../model.ts'
import type { keysSchema } from '../schema/callers.ts'
import { advice } from '../text/wording.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

/** Undefined when `tiers` could not be read, so that no name can be judged. */
export type Tiers = ReadonlyMap<string, Tier> | undefined

type WrittenKeys = z.output<typeof keysSchema>
type Keys = Pick<ApiKeySource, 'keys' | 'origin' | 'isAwaited' | 'unfinished'>

const EVERY_MS = 30_000
const MAX_UNKNOWN_TIERS = 20
/** A longer one may be a key in the wrong column. */
const MAX_SHOWN_TIER_LENGTH = 20

export function compileKeys(draft: Draft, path: Path, written: WrittenKeys, tiers: Tiers): Keys {
  if (Array.isArray(written)) return { keys: compileOwnKeys(draft, path, written, tiers), origin: undefined }
  const remote = written instanceof URL ? { url: written } : written
  const origin: KeyOrigin =
    typeof remote === 'string'
      ? { kind: 'file', path: draft.locate(remote) }
      : { kind: 'url', url: remote.url.href, headers: remote.headers ?? {}, everyMs: remote.every ?? EVERY_MS }
  const list = draft.readKeys(path, origin, typeof remote === 'string' ? remote : undefined)
  if (list) reportFaults(draft, nameOf(origin), list, tiers)
  // Gateways fetch a URL at different moments, so its list would set their digests apart.
  if (origin.kind === 'file') draft.addToDigest(list?.digest)
  const { keys, unfinished } = list ?? NO_KEYS
  return { keys: new KeyTable(keys), origin, isAwaited: list === undefined, unfinished }
}

/** In the policy's own list, every fault is an error. */
function compileOwnKeys(draft: Draft, path: Path, list: Extract<WrittenKeys, unknown[]>, tiers: Tiers): KeyTable {
  const packer = new KeyPacker()
  const paths: Path[] = []
  for (const [index, entry] of list.entries()) {
    if (entry === undefined) continue
    const at = [...path, index]
    const { tier } = entry
    draft.checkOneOf(at, entry, ['key', 'sha256'], 'key or sha256')
    if (tier !== undefined && tiers?.has(tier) === false) draft.unknownName([...at, 'tier'], 'tier', tier, tiers.keys())
    // An entry with no key still lists its id, so that an override of it is not reported too.
    packer.add(digestOfKey(entry) ?? String(index).padStart(64, '0'), entry, draft.line(at))
    paths.push(at)
  }
  return new KeyTable(packer.pack((_, message, index): void => draft.error(paths[index] ?? path, message, 'key')))
}

function reportFaults(draft: Draft, file: string, list: KeyList, tiers: Tiers): void {
  for (const fault of list.faults) {
    if (list.isUsable)
      draft.reportWarning({ ...fault, file, message: `${fault.message} (the rest of the list applies)` })
    else draft.report({ ...fault, file })
  }
  if (tiers === undefined) return
  const unknown = [...list.tiers].filter(([name]): boolean => !tiers.has(name))
  for (const [name, { line, column, rows }] of unknown.slice(0, MAX_UNKNOWN_TIERS)) {
    const shown = name.length > MAX_SHOWN_TIER_LENGTH ? '' : ` ${JSON.stringify(name)}`
    const effect = rows === 1 ? 'this caller gets' : `all ${rows.toLocaleString('en')} rows that have it get`
    const message = `unknown tier${shown}; ${advice(name, [...tiers.keys()])} (${effect} defaultTier)`
    draft.reportWarning({ file, line, column, message })
  }
}
