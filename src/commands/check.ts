import { type Command, Option } from 'commander'
import { formatProblem } from '../policy/errors.ts'
import { loadPolicy } from '../policy/load.ts'
import { clientPage } from './check-markdown.ts'
import { taxonomy } from './check-text.ts'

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
    .action((path: string, { format }: { format: 'text' | 'markdown' }): void => {
      const policy = loadPolicy(path)
      console.log(format === 'markdown' ? clientPage(policy) : `${path} is valid.\n\n${taxonomy(policy)}`)
      for (const warning of policy.warnings) {
        console.error(formatProblem({ ...warning, message: `warning: ${warning.message}` }))
      }
    })
}
