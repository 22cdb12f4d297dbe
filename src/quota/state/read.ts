import { open, rename } from 'node:fs/promises'
import type { Log } from '../../log.ts'
import { present, usedNow } from '../arithmetic.ts'
import type { Entry } from '../counters.ts'
import type { Ledger } from '../ledger.ts'
import { decodeLine, HEADER, SNAPSHOT_END } from './format.ts'

/** Adds every sound line of a state file to the ledger. Returns what is wrong with the file, if anything is. */
export async function readStateFile(path: string, ledger: Ledger, nowMs: number): Promise<string | undefined> {
  const { counters, keys } = ledger
  // A running gateway keeps its own count wherever that is the higher one.
  const merged = counters.isUnused ? undefined : new Map<number, Entry>()
  const damage = await readLines(path, (line): boolean => {
    const entries = decodeLine(line, keys)
    for (const entry of entries ?? []) {
      if (merged) merged.set(entry.key.id, entry)
      else counters.put(entry, nowMs)
    }
    return entries !== undefined
  })
  for (const entry of merged?.values() ?? []) {
    const own = counters.get(entry.key.id)
    const ownUsed = own ? usedNow({ shape: entry.shape, state: present(own, entry.shape, nowMs) }, nowMs) : -1
    if (usedNow(entry, nowMs) > ownUsed) counters.put(entry, nowMs)
  }
  return damage
}

export async function setAside(path: string, cause: string, nowMs: number, log: Log): Promise<void> {
  const keptAs = `${path}.damaged-${Math.floor(nowMs)}`
  await rename(path, keptAs)
  log.error({ path, cause, keptAs }, 'the state file is damaged and was set aside; its sound lines still count')
}

/** Returns what is wrong with the file, if anything is. `accept` says whether a line is sound. */
export async function readLines(path: string, accept: (line: string) => boolean): Promise<string | undefined> {
  const file = await open(path)
  let number = 0
  let hasEnd = false
  let firstBad = 0
  try {
    for await (const text of file.readLines({ autoClose: false })) {
      const line = text.trim()
      if (line === '') continue
      if (++number === 1) {
        if (line === HEADER) continue
        return /^spillway-state \d+$/.test(line) ? 'another version of Spillway wrote it' : 'it is not a state file'
      }
      if (line === SNAPSHOT_END) hasEnd = true
      else if (!accept(line)) firstBad ||= number
    }
  } finally {
    await file.close()
  }
  if (!hasEnd) return 'it is cut short'
  return firstBad === 0 ? undefined : `line ${firstBad} fails its checksum`
}
