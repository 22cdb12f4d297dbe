import { readFileSync } from 'node:fs'
import { METHODS } from 'node:http'
import { isIP } from 'node:net'
import { type Command, InvalidArgumentError } from 'commander'
import { HEADER_NAME } from '../../policy/matching/condition.ts'
import { formatDuration } from '../../policy/schema/units.ts'
import { printable } from '../../printable.ts'
import { type AppliedLimit, type Explanation, explain, isOffered } from '../tools/explanation.ts'
import { loadAndFetch } from './fetch-keys.ts'
import { InputError } from './input-error.ts'
import { type Row, tableLines } from './operator-text.ts'
import { printReport } from './report.ts'

interface Options {
  readonly header?: string[]
  readonly data?: string
  readonly ip: string
  readonly json?: boolean
}

const FORM_TYPE = 'application/x-www-form-urlencoded'

export function registerExplain(program: Command): void {
  program
    .command('explain')
    .description('show how one request is classified and charged, with policy line numbers')
    .argument('<policy>', 'the policy file')
    .argument('<method>', 'such as GET', parseMethod)
    .argument('<path>', 'such as /search?q=shoes, or a whole URL')
    .option('-H, --header <header>', "'name: value'; repeat it for more", collect)
    .option('-d, --data <body>', 'the body, or @FILE; JSON or a form unless a Content-Type header says otherwise')
    .option('--ip <address>', 'the address that the request comes from', parseIp, '127.0.0.1')
    .option('--json', 'print JSON')
    .action(async (path: string, method: string, target: string, options: Options, command: Command): Promise<void> => {
      const headers = parseHeaders(options.header ?? [], command)
      const body = options.data === undefined ? undefined : readData(options.data)
      if (body) headers['content-type'] ??= [/^\s*[[{]/.test(body.toString()) ? 'application/json' : FORM_TYPE]
      const facts = { method, target, headers, peer: options.ip }
      const policy = await loadAndFetch(path, (source): boolean => isOffered(source, facts))
      const explanation = await explain(policy, facts, body)
      if ('detail' in explanation) throw new InputError(`The gateway would answer 400. ${explanation.detail}`)
      printReport(explanation, options.json, (): string[] => format(explanation, path))
    })
}

function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value]
}

function readData(data: string): Buffer {
  try {
    return data.startsWith('@') ? readFileSync(data.slice(1)) : Buffer.from(data)
  } catch (error) {
    throw new InputError(`Cannot read the file that --data names (${(error as NodeJS.ErrnoException).code}).`)
  }
}

function parseMethod(written: string): string {
  if (METHODS.includes(written.toUpperCase())) return written.toUpperCase()
  throw new InvalidArgumentError('Give an HTTP method, such as GET, and then the path.')
}

function parseIp(written: string): string {
  if (isIP(written) !== 0) return written
  throw new InvalidArgumentError('Give an IPv4 or IPv6 address.')
}

/** Not an option parser, because commander would repeat a faulty value, which may be a key. */
function parseHeaders(lines: readonly string[], command: Command): Record<string, string[]> {
  const headers: Record<string, string[]> = Object.create(null)
  for (const [index, line] of lines.entries()) {
    const name = line
      .slice(0, Math.max(0, line.indexOf(':')))
      .trim()
      .toLowerCase()
    if (!HEADER_NAME.test(name)) command.error(`error: header ${index + 1} must read 'name: value', in quotes`)
    // Node hands the gateway a header's bytes one character each.
    const value = Buffer.from(line.slice(line.indexOf(':') + 1).trim()).toString('latin1')
    headers[name] = collect(value, headers[name])
  }
  return headers
}

function format(explanation: Explanation, file: string): string[] {
  const { caller, tier, endpoint, exempt, limits, notes } = explanation
  const at = (line: number | null): string => (line === null ? '' : `${file}:${line}`)
  const limitRow = ({ name, allowance, per, cost, shadow, denied, line }: AppliedLimit): Row => {
    return [shadow ? `${name} (shadow)` : name, allowance, per, denied ? '-' : String(cost), at(line)]
  }
  const facts = tableLines(
    ['caller', printable(`${caller.id}${caller.org === null ? '' : ` of ${caller.org}`}`), at(caller.line)],
    [
      ['address', explanation.address, ''],
      ['tier', tier.name, at(tier.line)],
      ['endpoint', endpoint.name, at(endpoint.line)],
      ['class', exempt ? 'exempt: no quota, no shedding' : explanation.priority, ''],
      ['cost', String(explanation.cost), ''],
      ['upstream', explanation.upstream, ''],
      ['timeout', formatDuration(explanation.timeoutMs), ''],
    ],
  )
  const table = tableLines(['LIMIT', 'ALLOWANCE', 'PER', 'CHARGE', 'FROM'], limits.map(limitRow))
  const isDenied = limits.some(({ denied, shadow }): boolean => denied && !shadow)
  return [
    ...facts,
    '',
    ...(limits.length > 0 ? table : ['No limit applies.']),
    ...(isDenied ? ['', 'The gateway would answer 403 and charge nothing.'] : []),
    ...(notes.length > 0 ? ['', ...notes.map((note): string => `Note: ${printable(note)}.`)] : []),
  ]
}
