#!/usr/bin/env node
import { createRequire } from 'node:module'
import { Command, CommanderError } from 'commander'
import { ListenError } from './app/listen-error.ts'
import { registerCheck } from './cli/commands/check.ts'
import { registerDemo } from './cli/commands/demo.ts'
import { registerExplain } from './cli/commands/explain.ts'
import { registerInit } from './cli/commands/init.ts'
import { InputError } from './cli/commands/input-error.ts'
import { registerCallerCommands } from './cli/commands/operator-callers.ts'
import { registerFleetCommands } from './cli/commands/operator-fleet.ts'
import { registerSheddingCommand } from './cli/commands/operator-shedding.ts'
import { registerReplay } from './cli/commands/replay.ts'
import { registerServe } from './cli/commands/serve.ts'
import { registerUsage } from './cli/commands/usage.ts'
import { FileError } from './cli/tools/file-error.ts'
import { PolicyError } from './policy/errors.ts'
import { printableLines } from './printable.ts'

const BAD_INPUT = 1
const BAD_USAGE = 2

const manifest: { version: string; description: string } = createRequire(import.meta.url)('../package.json')

// Commands made with `program.command()` inherit these settings.
const program = new Command('spillway')
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError('(add --help for usage)')
  .exitOverride()

registerServe(program)
registerDemo(program)
registerCallerCommands(program)
registerFleetCommands(program)
registerSheddingCommand(program)
registerInit(program)
registerCheck(program)
registerExplain(program)
registerReplay(program)
registerUsage(program)

try {
  await program.parseAsync()
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : BAD_USAGE
  } else if (
    error instanceof InputError ||
    error instanceof PolicyError ||
    error instanceof ListenError ||
    error instanceof FileError
  ) {
    console.error(printableLines(error.message))
    process.exitCode = BAD_INPUT
  } else {
    throw error
  }
}
