import type { KeyPart, Limit } from '../../policy/model.ts'
import type { CounterName } from '../../quota/store.ts'

// How a limit's `per` names its counters. Stored balances are found by these names, so none may change.

/** The values of one part of a `per`. None stands for the caller, and undefined for one that could not be read. */
export type PartValues = readonly (string | undefined)[]

export const hasPart = ({ per }: Limit, kind: KeyPart['kind']): boolean =>
  per.some((part): boolean => part.kind === kind)

export const isOnlyPer = ({ per }: Limit, kind: KeyPart['kind']): boolean => per.length === 1 && per[0]?.kind === kind

/** No caller's id begins like this. */
export const orgOwner = (org: string): string => `@org:${org}`

/** Not the limits with other parts alone, whose counters earlier releases stored with no owner. */
export function isOwnedByOrg(limit: Limit): boolean {
  return hasPart(limit, 'org') && (hasPart(limit, 'body') || hasPart(limit, 'cookie'))
}

/** One for each combination of the parts' values. `counter` sets a tier or an override apart where callers share. */
export function counterNames(
  limit: Limit,
  parts: readonly PartValues[],
  callerId: string,
  counter: string | undefined,
): CounterName[] {
  const isCallers = parts.some(({ length }): boolean => length === 0)
  const owner = isCallers ? callerId : sharedOwner(limit, parts)
  const suffix = counter && !isCallers ? `@${counter}` : ''
  let subjects = ['']
  for (const values of isOnlyPer(limit, 'caller') ? [] : parts) {
    // Each value carries its length, so that no text can pass for another part or for a missing one.
    const extended: string[] = []
    for (const subject of subjects) {
      if (values.length === 0) extended.push(`${subject}-`)
      for (const value of values)
        extended.push(value === undefined ? `${subject}?` : `${subject}${value.length}:${value}`)
    }
    subjects = extended
  }
  return subjects.map((subject): CounterName => ({ limit: limit.name, owner, subject: subject + suffix }))
}

/** An owner's counters are listed and reset together. An address's go with its anonymous caller, or its network. */
function sharedOwner(limit: Limit, parts: readonly PartValues[]): string | undefined {
  if (isOnlyPer(limit, 'ip')) return parts[0]?.[0]
  if (!isOwnedByOrg(limit)) return undefined
  return orgOwner(parts[limit.per.findIndex(({ kind }): boolean => kind === 'org')]?.[0] as string)
}
