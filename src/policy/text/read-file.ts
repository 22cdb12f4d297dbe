import { readFileSync, statSync } from 'node:fs'
import { getSystemErrorMap } from 'node:util'
import { BadValue } from '../errors.ts'

const MAX_FILE_BYTES = 4 * 2 ** 20

export function checkFileSize(bytes: number, maxBytes = MAX_FILE_BYTES): void {
  if (bytes > maxBytes) throw new BadValue(`it is larger than the limit of ${maxBytes / 2 ** 20} MiB`)
}

/** Throws `BadValue` with the reason, which does not repeat the path. */
export function readTextFile(path: string, maxBytes = MAX_FILE_BYTES): string {
  try {
    checkFileSize(statSync(path).size, maxBytes)
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path))
  } catch (error) {
    throw unreadable(error)
  }
}

/** Why reading a file failed. */
export function unreadable(error: unknown): BadValue {
  if (error instanceof BadValue) return error
  const { code, errno } = error as NodeJS.ErrnoException
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return new BadValue('it is not UTF-8 text; save it as UTF-8')
  return new BadValue(getSystemErrorMap().get(errno ?? 0)?.[1] ?? 'that is not a path')
}
