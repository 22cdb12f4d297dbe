import { constants } from 'node:os'
import { type Command, CommanderError, InvalidArgumentError } from 'commander'
import { InputError } from '../../src/cli/commands/input-error.ts'

const FAILED = 1
const BAD_USAGE = 2

/** Runs a program to its end. Every way out passes through `process.exit`, whose handlers stop what was started. */
export async function runCommand(program: Command): Promise<never> {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, (): never => process.exit(128 + constants.signals[signal]))
  }
  // A reader such as `head` may leave before the end.
  process.stdout.on('error', (): never => process.exit(128 + constants.signals.SIGPIPE))
  try {
    await program.showHelpAfterError('(add --help for usage)').exitOverride().parseAsync()
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : BAD_USAGE
    else {
      console.error(error instanceof InputError ? error.message : error)
      process.exitCode = FAILED
    }
  }
  await new Promise((resolve): boolean => process.stdout.write('', resolve))
  return process.exit()
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text): number => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text)
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`)
  }
}

/** Reads `90`, `90s` or `2min` as seconds. */
export function duration(minSeconds: number, maxSeconds: number): (text: string) => number {
  return (text): number => {
    const [, amount, unit] = /^(\d+) ?(s|m|min)?$/.exec(text) ?? []
    const seconds = Number(amount) * (unit?.startsWith('m') ? 60 : 1)
    if (seconds >= minSeconds && seconds <= maxSeconds) return seconds
    throw new InvalidArgumentError(`Give from ${minSeconds} to ${maxSeconds} seconds, written like 45, 45s or 2min.`)
  }
}

/** Reads a comma-separated choice of names. */
export function someOf<Name extends string>(names: readonly Name[]): (text: string) => Name[] {
  return (text): Name[] =>
    [...new Set(text.split(',').map((part): string => part.trim()))].map((part): Name => {
      const name = names.find((each): boolean => each === part)
      if (name === undefined) throw new InvalidArgumentError(`"${part}" is not one of ${names.join(', ')}.`)
      return name
    })
}
