import { statSync } from 'node:fs'
import { stat } from 'node:fs/promises'

const POLL_INTERVAL_MS = 200

interface FileIdentity {
  readonly ino: number
  readonly size: number
  readonly mtimeMs: number
  readonly ctimeMs: number
}

/**
 * Tells when a policy's files have changed. It polls, because file events follow the old inode when an editor renames
 * over a file or Kubernetes swaps a symlink, and never come on many mounted volumes.
 */
export class PolicyWatcher {
  readonly #onChange: () => Promise<unknown>
  /** Each file's state when it was last read. */
  #known = new Map<string, string>()
  #lastSeen = ''
  #timer: NodeJS.Timeout | undefined

  constructor(onChange: () => Promise<unknown>) {
    this.#onChange = onChange
  }

  /** Call it just before reading the files, so that a save made during the read counts as a change. */
  markRead(): void {
    this.#known = new Map([...this.#known.keys()].map((file) => [file, stateNow(file)]))
  }

  follow(files: readonly string[]): void {
    this.#known = new Map(files.map((file) => [file, this.#known.get(file) ?? stateNow(file)]))
  }

  add(file: string): void {
    this.follow([...this.#known.keys(), file])
  }

  start(): void {
    this.#timer = setTimeout(() => this.#poll(), POLL_INTERVAL_MS).unref()
  }

  close(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
  }

  async #poll(): Promise<void> {
    const known = this.#known
    const seen = (await Promise.all([...known.keys()].map((file) => stat(file).then(describe, () => '')))).join()
    // A change must hold still for a whole interval: half of a file that is being written can be a valid policy.
    const settled = seen === this.#lastSeen
    this.#lastSeen = seen
    if (this.#timer && settled && known === this.#known && seen !== [...known.values()].join()) await this.#onChange()
    this.#timer?.refresh()
  }
}

function stateNow(file: string): string {
  try {
    return describe(statSync(file))
  } catch {
    return ''
  }
}

function describe({ ino, size, mtimeMs, ctimeMs }: FileIdentity): string {
  return `${ino}:${size}:${mtimeMs}:${ctimeMs}`
}
