import { type Command, InvalidArgumentError } from 'commander'
import { timeZone as zoneName } from '../../policy/schema/time-zone.ts'
import { replay } from '../tools/replay/replay.ts'
import { loadAndFetch } from './fetch-keys.ts'
import { replayLines } from './replay-text.ts'
import { printReport } from './report.ts'

const TERMINAL_PROGRESS_MS = 200
/** Elsewhere each report is a line that stays. */
const LOGGED_PROGRESS_MS = 2000
const CLEAR_LINE = '\r\x1b[K'

interface Options {
  readonly against?: string
  readonly top: number
  readonly byUser?: boolean
  readonly fetchKeys?: boolean
  readonly timeZone?: string
  readonly json?: boolean
}

export function registerReplay(program: Command): void {
  program
    .command('replay')
    .description("run an access log through a policy's quotas, and report who would have been refused")
    .argument('<policy>', 'the policy file')
    .argument('<logs...>', 'access logs, plain or gzip; - for standard input')
    .option('--against <policy>', 'an older policy to compare with')
    .option('--by-user', "take the log's user for the caller's id, where the log has no keys or tokens")
    .option('--fetch-keys', 'fetch the key lists that the policy names by URL')
    .option('--time-zone <name>', 'the zone of times that name none, as in a log of HAProxy (default: UTC)', parseZone)
    .option('--top <count>', 'how many callers to list', parseCount, 10)
    .option('--json', 'print JSON')
    .action(async (path: string, logs: string[], options: Options): Promise<void> => {
      const { against, top, byUser = false, fetchKeys = false, timeZone, json } = options
      const policy = await loadAndFetch(path, (): boolean => fetchKeys)
      const older = against === undefined ? undefined : await loadAndFetch(against, (): boolean => fetchKeys)
      const report = await replay(policy, logs, {
        against: older,
        top,
        byUser,
        timeZone,
        progress: progressOnStderr(),
      }).finally((): void => void (process.stderr.isTTY && process.stderr.write(CLEAR_LINE)))
      printReport(report, json, (): string[] => replayLines(report, against))
    })
}

function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number above 0.')
}

function parseZone(text: string): string {
  if (zoneName.safeParse(text).success) return text
  throw new InvalidArgumentError('Give a time zone such as Europe/London.')
}

function progressOnStderr(): (done: number, total: number | undefined) => void {
  const { isTTY } = process.stderr
  let lastMs = performance.now()
  return (done, total): void => {
    if (performance.now() - lastMs < (isTTY ? TERMINAL_PROGRESS_MS : LOGGED_PROGRESS_MS)) return
    lastMs = performance.now()
    const count = done.toLocaleString('en')
    const text = total ? `Replayed ${count} requests (${Math.floor((100 * done) / total)}%)` : `Read ${count} lines`
    process.stderr.write(isTTY ? `${CLEAR_LINE}${text}` : `${text}\n`)
  }
}
