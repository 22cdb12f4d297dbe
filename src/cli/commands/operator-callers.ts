import { type Command, InvalidArgumentError } from 'commander'
import { whyRefused } from '../../admin/live/refusal-text.ts'
import { MAX_RANKED } from '../../telemetry/refusals/refusal-summary.ts'
import type { CallerReport, KeyReport, RefusedReport, ResetReport, Standing } from '../../telemetry/reports.ts'
import { ask, type OperatorOptions, operatorCommand } from './operator-client.ts'
import { duration, type Row, tableLines, timeOfDay } from './operator-text.ts'

const ID_HELP = 'SOURCE:ID, a bare id if the policy has one source, an IP address, or org:ID'

const nameOf = ({ limit, subject }: { limit: string; subject?: string | undefined }): string =>
  subject ? `${limit} (${subject})` : limit

function standingLines(standing: Standing): string[] {
  const bans = (standing.bans ?? []).map(
    (ban): string => `Banned by ${nameOf(ban)} for ${duration(ban.endsInMs)} more.`,
  )
  return [...bans, ...balanceLines(standing)]
}

function balanceLines({ balances }: Standing): string[] {
  if (!balances) return ['Balances are unknown while Redis is unavailable.']
  if (balances.length === 0) return ['Every balance of its own is full.']
  return tableLines(
    ['LIMIT', 'REMAINING', 'OF', 'FULL IN', 'IN FLIGHT'],
    balances.map(({ limit, subject, remaining, capacity, fullInMs, inFlight }): Row => {
      return [nameOf({ limit, subject }), remaining, capacity, duration(fullInMs), inFlight]
    }),
  )
}

function refusalLines({ refusals, refused, shadowRefused, sinceUnixMs }: CallerReport): string[] {
  if (refusals.length === 0) return [`No refusal on record since ${timeOfDay(sinceUnixMs)}.`]
  return [
    `Refusals since ${timeOfDay(sinceUnixMs)}: ${refused}${shadowRefused > 0 ? `, and ${shadowRefused} in shadow` : ''}`,
    ...tableLines(
      ['LAST', 'COUNT', 'WHY', 'ENDPOINT', 'CLASS', 'RETRY-AFTER', 'REQUEST ID'],
      refusals.map((group): Row => {
        const { lastUnixMs, count, endpoint, priority, retryAfterSeconds, requestId } = group
        return [timeOfDay(lastUnixMs), count, whyRefused(group), endpoint, priority, retryAfterSeconds, requestId]
      }),
    ),
  ]
}

function sharedLines({ sharedLimits, org }: ResetReport): string[] {
  return sharedLimits.map(
    ({ limit, per }): string =>
      `It ${org === undefined ? 'was refused' : 'is also counted'} by ${limit} (${per}). ` +
      `To read or reset such a counter, give its key with --limit ${limit}.`,
  )
}

function formatCaller(report: CallerReport): string[] {
  const title = report.tier ? `${report.caller} (tier ${report.tier})` : report.caller
  // Refusals are recorded by caller.
  const refusals = report.org === undefined ? ['', ...refusalLines(report)] : []
  return [title, '', ...standingLines(report), ...sharedLines(report), ...refusals]
}

function formatReset(report: ResetReport): string[] {
  return [`Refilled the balances of ${report.caller}.`, ...sharedLines(report)]
}

function formatKeyReset({ limit, balances, bans }: KeyReport): string[] {
  if (bans?.length) return [`Lifted that key's ban in ${limit}, and refilled its balance.`]
  if (balances?.length === 0) return [`That key had no ban in ${limit}, and its balance was full.`]
  return [`Refilled that key's balance in ${limit}.`]
}

function formatRefused({ callers, sinceUnixMs }: RefusedReport): string[] {
  if (callers.length === 0) return [`Nobody has been refused since ${timeOfDay(sinceUnixMs)}.`]
  return [
    `Most refused since ${timeOfDay(sinceUnixMs)}`,
    ...tableLines(
      ['CALLER', 'TIER', 'REFUSED', 'SHADOW', 'LAST', 'BY'],
      callers.map(({ caller, tier, refused, shadowRefused, lastUnixMs, causes }): Row => {
        return [caller, tier, refused, shadowRefused, timeOfDay(lastUnixMs), causes.join(', ')]
      }),
    ),
  ]
}

function parseTop(text: string): number {
  const top = Number(text)
  if (Number.isInteger(top) && top >= 1 && top <= MAX_RANKED) return top
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_RANKED}.`)
}

type BalanceOptions = OperatorOptions & { readonly limit?: string }

function balanceCommand(program: Command, name: string, description: string): Command {
  return operatorCommand(program, name, description)
    .argument('[id...]', `${ID_HELP}. With --limit, a value for each part of its per`)
    .option('--limit <name>', 'act on one key of this limit, such as an account name or a network')
}

function pathOf(ids: readonly string[], { limit }: BalanceOptions, command: Command): string {
  if (limit !== undefined) {
    return `limits/${encodeURIComponent(limit)}?${new URLSearchParams(ids.map((id): [string, string] => ['key', id]))}`
  }
  if (ids.length !== 1) command.error('error: give one id, or --limit and the values of a key')
  return `callers/${encodeURIComponent(ids[0] as string)}`
}

export function registerCallerCommands(program: Command): void {
  balanceCommand(program, 'caller', "show a caller's balances, bans and recent refusals").action(
    (ids: string[], options: BalanceOptions, command: Command): Promise<void> => {
      const path = pathOf(ids, options, command)
      return options.limit === undefined
        ? ask(options, { path, format: formatCaller })
        : ask(options, { path, format: standingLines })
    },
  )

  balanceCommand(program, 'reset', "refill a caller's balances and lift its bans, on every gateway").action(
    (ids: string[], options: BalanceOptions, command: Command): Promise<void> => {
      const request = { method: 'DELETE', path: pathOf(ids, options, command) } as const
      return options.limit === undefined
        ? ask(options, { ...request, format: formatReset })
        : ask(options, { ...request, format: formatKeyReset })
    },
  )

  operatorCommand(program, 'refused', 'list the most refused callers, shadow refusals included')
    .option('--top <count>', 'how many to list', parseTop, 20)
    .action(
      (options: OperatorOptions & { top: number }): Promise<void> =>
        ask(options, { path: `callers?top=${options.top}`, format: formatRefused }),
    )
}
