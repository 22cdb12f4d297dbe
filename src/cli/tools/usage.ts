import { type AccessLine, isAccessLine, wasRefused } from '../../telemetry/logs/access-line.ts'
import { DROPPED_MESSAGE } from '../../telemetry/logs/log-output.ts'
import { FileError } from './file-error.ts'
import { parseObject, textOf } from './json.ts'
import { demandDistinct, logName, readLog } from './replay/lines.ts'
import { withoutPrefix } from './replay/prefixes.ts'
import { parseTime } from './replay/time.ts'

export interface UsageOptions {
  readonly by: 'caller' | 'org'
  /** Sums what this limit charged, in place of each line's `cost`. */
  readonly limit?: string | undefined
}

export interface Account {
  /** Null for the requests that have no caller, or no organisation. */
  readonly id: string | null
  requests: number
  /** How many of the requests Spillway turned away. */
  refused: number
  cost: number
}

export interface UsageReport {
  /** When the first and the last request ended. */
  from: string
  to: string
  requests: number
  /** Requests whose lines the gateway says that it dropped. No account includes them. */
  dropped: number
  unreadable: number
  firstUnreadable: string | null
  /** The dearest first. */
  accounts: Account[]
}

/** Sums Spillway's access logs. Throws `FileError`. */
export async function sumUsage(paths: readonly string[], options: UsageOptions): Promise<UsageReport> {
  demandDistinct(paths)
  const sum = new UsageSum(options)
  for (const path of paths) {
    let lineNumber = 0
    for await (const lines of readLog(path)) {
      for (const line of lines) sum.add(withoutPrefix(line), path, ++lineNumber)
    }
  }
  return sum.report(paths.map(logName).join(', '))
}

class UsageSum {
  readonly #options: UsageOptions
  readonly #accounts = new Map<string | null, Account>()
  readonly #limits = new Set<string>()
  readonly #totals: Omit<UsageReport, 'from' | 'to' | 'accounts'> = {
    requests: 0,
    dropped: 0,
    unreadable: 0,
    firstUnreadable: null,
  }
  #fromMs: number | undefined
  #toMs = 0

  constructor(options: UsageOptions) {
    this.#options = options
  }

  add(text: string, path: string, lineNumber: number): void {
    if (text === '') return
    const totals = this.#totals
    const record = parseObject(text)
    if (record && isAccessLine(record)) {
      this.#count(record)
    } else if (record?.msg === DROPPED_MESSAGE) {
      totals.dropped += Number(record.requests) || 0
    } else if (!record || record.msg === 'request' || ('outcome' in record && 'cost' in record)) {
      totals.unreadable++
      totals.firstUnreadable ??= `${logName(path)}:${lineNumber}`
    }
  }

  report(logs: string): UsageReport {
    const { limit } = this.#options
    if (this.#totals.requests === 0) {
      throw new FileError(logs, "no line is from Spillway's access log, which server.accessLog: true turns on")
    }
    if (limit !== undefined && !this.#limits.has(limit)) {
      const known = [...this.#limits].join(', ') || 'none'
      throw new FileError(logs, `no request was charged to the limit "${limit}"; the limits here are: ${known}`)
    }
    const accounts = [...this.#accounts.values()]
    // Fractions gather binary noise as they are added.
    for (const account of accounts) account.cost = Number(account.cost.toFixed(6))
    accounts.sort((a, b): number => b.cost - a.cost || b.requests - a.requests)
    const [from, to] = [new Date(this.#fromMs ?? 0).toISOString(), new Date(this.#toMs).toISOString()]
    return { from, to, ...this.#totals, accounts }
  }

  #count(line: AccessLine): void {
    const { by, limit } = this.#options
    const totals = this.#totals
    const id = textOf(line[by]) || null
    const account = this.#accounts.get(id) ?? { id, requests: 0, refused: 0, cost: 0 }
    this.#accounts.set(id, account)
    account.requests++
    if (wasRefused(line)) account.refused++
    account.cost += limit === undefined ? line.cost : Number(line.costs?.[limit]) || 0
    for (const name in line.costs) this.#limits.add(name)
    totals.requests++
    const endMs = parseTime(textOf(line.time))?.unixMs
    if (endMs === undefined) return
    this.#fromMs = Math.min(this.#fromMs ?? endMs, endMs)
    this.#toMs = Math.max(this.#toMs, endMs)
  }
}
