import { getSystemErrorMap } from 'node:util'

/** Text from a file, safe in a terminal or a YAML comment: nothing in it can start a line or move the cursor. */
export function oneLine(text: string): string {
  return text.replace(/[\p{C}\s]+/gu, ' ').trim()
}

/** A log or an OpenAPI document that cannot be used. The command line prints its message alone and exits 1. */
export class FileError extends Error {
  override readonly name = 'FileError'

  constructor(place: string, problem: string) {
    super(oneLine(`${place}: ${problem}`))
  }
}

/** Why a file operation failed, such as `no such file or directory`. */
export function reasonOf(error: unknown): string {
  const { code, errno, message } = error as NodeJS.ErrnoException
  if (code?.startsWith('Z_')) return `its gzip data is cut short or damaged (${message})`
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? message
}
