import type { KeyTable } from '../policy/keys/table.ts'
import type { ApiKeySource, CallerFields } from '../policy/model.ts'

/** Longer than an export takes to write its file, and short enough that a key is revoked within ten seconds. */
const KEY_GRACE_MS = 7000
/** The finished file must also be parsed in time. This is about half of the measured speed. */
const KEYS_PARSED_A_SECOND = 50_000

export function graceMs(keyCount: number): number {
  return KEY_GRACE_MS + 1000 * Math.floor(keyCount / KEYS_PARSED_A_SECOND)
}

/** One read of a key list. */
interface Version {
  readonly keys: KeyTable
  /** A new key that may be only the first letters of one, which are easy to guess. */
  readonly doubted: { readonly digest: string; readonly untilMs: number } | undefined
  readonly replacedMs: number
}

/**
 * Half of a key file is a valid key file, and nothing tells when its writer has finished. So whatever a cut in the
 * text could explain takes effect only once every read for `graceMs` has shown it. Those reads are kept, and
 * compared for one key at a time, because to compare whole lists would stall the gateway.
 */
export class RecentKeys {
  /** The oldest first. The last is in use. */
  readonly #versions: Version[]

  constructor({ keys, unfinished }: ApiKeySource, before: RecentKeys | undefined, nowMs: number) {
    let doubted: Version['doubted']
    if (before && unfinished !== undefined && before.get(unfinished, nowMs) === undefined) {
      const earlier = before.#versions.at(-1)?.doubted
      doubted =
        earlier?.digest === unfinished
          ? earlier
          : {
              digest: unfinished,
              untilMs: nowMs + graceMs(Math.max(...before.#versions.map((each): number => each.keys.size))),
            }
    }
    const replaced = (before ? before.#versions : []).map(
      (version): Version => ({ ...version, replacedMs: Math.min(version.replacedMs, nowMs) }),
    )
    this.#versions = [...replaced, { keys, doubted, replacedMs: Infinity }]
    this.#forget(nowMs)
  }

  /** Whether what `get` last said will hold. */
  get isSettled(): boolean {
    return this.#versions.length === 1
  }

  get(digest: string, nowMs: number): CallerFields | undefined {
    this.#forget(nowMs)
    let held: CallerFields | undefined
    for (const { keys, doubted, replacedMs } of this.#versions) {
      const isDoubted = doubted?.digest === digest && Math.min(nowMs, replacedMs) < doubted.untilMs
      const fields = isDoubted ? undefined : keys.get(digest)
      if (held === undefined || !isCutShort(fields, held)) held = fields
    }
    return held
  }

  #forget(nowMs: number): void {
    const isOver = ({ keys, replacedMs }: Version): boolean => replacedMs + graceMs(keys.size) <= nowMs
    while (isOver(this.#versions[0] as Version)) this.#versions.shift()
  }
}

function isCutShort(now: CallerFields | undefined, was: CallerFields): boolean {
  const names = ['id', 'tier', 'org'] as const
  return now === undefined || names.every((name): boolean => (was[name] ?? '').startsWith(now[name] ?? ''))
}
