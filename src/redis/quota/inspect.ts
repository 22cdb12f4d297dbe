import { describe, inListOrder, MAX_INSPECTED, type Stored } from '../../quota/arithmetic.ts'
import { type GroupPart, partsOf } from '../../quota/counter-keys.ts'
import type { Counter, Selection } from '../../quota/store.ts'
import type { QuotaLink } from '../connection/link.ts'
import { decodeStored, hashKey, isCounterField, leasesKey } from './quota-wire.ts'

export async function inspect(link: QuotaLink, selection: Selection): Promise<Counter[]> {
  const counters: Counter[] = []
  // One at a time, so that requests never queue behind many of these.
  for (const part of partsOf(selection)) counters.push(...(await inspectPart(link, part)))
  return counters.sort(inListOrder).slice(0, MAX_INSPECTED)
}

/** Reads one hash, whose values carry their rules' numbers, so it needs neither a scan of the keyspace nor a policy. */
async function inspectPart(link: QuotaLink, { group, fields = [] }: GroupPart): Promise<Counter[]> {
  const hash = hashKey(link.prefix, group)
  const reply = await link.runBinary('quota-owner', [hash], ['list', MAX_INSPECTED, ...fields])
  const [nowMs, ...pairs] = reply as [number, ...Buffer[]]
  const byField = new Map<string, Stored>()
  for (let index = 0; index < pairs.length; index += 2) {
    const field = String(pairs[index])
    if (!isCounterField(field)) continue
    byField.set(field, decodeStored(field.split(':')[0] as string, pairs[index + 1] as Buffer))
  }

  const leased = [...byField].filter(([, { shape }]): boolean => shape.concurrent > 0).map(([field]): string => field)
  const keys = leased.map((field): string => leasesKey(hash, field))
  const counts = keys.length > 0 ? ((await link.run('quota-owner', keys, ['count'])) as number[]) : []
  return [...byField].flatMap(
    ([field, stored]): Counter | [] =>
      describe(stored, field.split(':')[1], counts[leased.indexOf(field)] ?? 0, nowMs) ?? [],
  )
}
