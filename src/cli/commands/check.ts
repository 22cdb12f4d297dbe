import { type Command, Option } from 'commander'
import { formatProblem } from '../../policy/errors.ts'
import type { Policy } from '../../policy/model.ts'
import { printableLines } from '../../printable.ts'
import { unclassified } from '../tools/openapi/endpoints.ts'
import { readApi } from '../tools/openapi/operations.ts'
import { clientPage } from './check-markdown.ts'
import { taxonomy } from './check-text.ts'
import { loadAndFetch } from './fetch-keys.ts'

interface Options {
  readonly format: 'text' | 'markdown'
  readonly openapi?: string
  readonly fetchKeys?: boolean
}

const PLUGIN_ONLY = 'warning: there is no upstream, so this policy suits the Fastify plugin, but not spillway serve'

export function registerCheck(program: Command): void {
  program
    .command('check')
    .description("validate a policy, then print each endpoint's class and cost and each tier's allowance")
    .argument('<policy>', 'the policy file')
    .addOption(
      new Option('--format <format>', 'markdown prints a page for API clients')
        .choices(['text', 'markdown'])
        .default('text'),
    )
    .option('--openapi <file>', 'also list the operations of this OpenAPI document that match no endpoint')
    .option('--fetch-keys', 'also fetch and check the key lists that the policy names by URL')
    .action(async (path: string, { format, openapi, fetchKeys = false }: Options): Promise<void> => {
      const policy = await loadAndFetch(path, (): boolean => fetchKeys)
      const coverage = openapi === undefined ? undefined : unclassifiedText(policy, openapi)
      console.log(
        printableLines(format === 'markdown' ? clientPage(policy) : `${path} is valid.\n\n${taxonomy(policy)}`),
      )
      // The page is for API clients, and this list for its author.
      if (coverage) (format === 'markdown' ? console.error : console.log)(printableLines(`\n${coverage}`))
      if (policy.defaultUpstream === policy.self) console.error(printableLines(`${path}: ${PLUGIN_ONLY}`))
      for (const warning of policy.warnings) {
        console.error(formatProblem({ ...warning, message: `warning: ${warning.message}` }))
      }
    })
}

function unclassifiedText(policy: Policy, openapi: string): string {
  const patterns = unclassified(readApi(openapi).operations, policy)
  if (patterns.length === 0) return `Every operation of ${openapi} matches an endpoint.`
  const title = `Unclassified operations of ${openapi} (${patterns.length}), which are interactive and cost 1:`
  return [title, ...patterns].join('\n  ')
}
