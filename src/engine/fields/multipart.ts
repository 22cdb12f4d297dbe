import { setImmediate as nextTurn } from 'node:timers/promises'
import { Busboy } from '@fastify/busboy'

/** Each part costs the parser microseconds, so it stops where PHP does. */
const MAX_PARTS = 1000

/** One boundary, which every parser reads the same way. */
const TYPE =
  /^multipart\/form-data\s*;\s*(?:charset=[\w-]+\s*;\s*)?boundary=("?)([\w'()+./:=?-]{1,200})\1\s*(?:;\s*charset=[\w-]+)?$/i
/** Whatever some parser may take a part's name or encoding from. */
const MENTION = /content-(?:disposition|id)\s{0,64}:/gi
/** As browsers and HTTP libraries write a part's headers. Parsers disagree on anything else. */
const DISPOSITION = String.raw`content-disposition: ?form-data; ?name=(?:"[^"\\;%=\r\n]*"|[\w.[\]-]+)(?:; ?filename\*?=(?:"[^"\\;\r\n]*"|[^\s";\\]+)){0,2}`
const OTHER_HEADER = String.raw`content-(?:length: ?\d+|transfer-encoding: ?(?:binary|[78]bit)|type: ?[\w.+/-]+(?:; ?(?:charset="?(?:utf-8|us-ascii|iso-8859-1)"?|codecs=[\w.,"]+))?)`
const PART_HEAD = new RegExp(
  String.raw`\r\n(?:${OTHER_HEADER}\r\n){0,3}${DISPOSITION}\r\n(?:${OTHER_HEADER}\r\n){0,3}\r\n`,
  'iy',
)
const MAX_HEAD_LENGTH = 4096

export interface Part {
  readonly name: string
  /** Undefined for a file. */
  readonly value: string | undefined
}

/** Undefined unless it is a form that every parser reads the same way. */
export async function splitMultipart(type: string, bytes: Buffer): Promise<Part[] | undefined> {
  const boundary = TYPE.exec(type)?.[2]
  const count = boundary === undefined ? undefined : countPlainParts(bytes.toString('latin1'), `--${boundary}`)
  const parts: Part[] = []
  let isWhole = false
  if (count !== undefined) {
    const parser = Busboy({
      headers: { 'content-type': `multipart/form-data; boundary="${boundary}"` },
      limits: { fieldSize: bytes.length },
      // To some services a file is one more value of its field.
      isPartAFile: (name = '', _type, fileName): boolean => {
        if (fileName !== undefined) parts.push({ name, value: undefined })
        return fileName !== undefined
      },
    })
    parser.on('field', (name = '', value): void => void parts.push({ name, value }))
    parser.on('error', (): void => {})
    parser.on('finish', (): void => {
      isWhole = true
    })
    parser.end(bytes)
    // It has all of its input, so it is done by the next turn or never.
    await nextTurn()
  }
  return isWhole && parts.length === count ? parts : undefined
}

/** Undefined unless each delimiter starts a line and a plain head, and nothing else in the text looks like either. */
function countPlainParts(text: string, delimiter: string): number | undefined {
  let at = text.startsWith('\r\n') ? 2 : 0
  if (!text.startsWith(delimiter, at)) return undefined
  for (let count = 0; count <= MAX_PARTS; count++) {
    at += delimiter.length
    if (text.startsWith('--', at)) {
      let mentions = 0
      for (const _ of text.matchAll(MENTION)) if (++mentions > count) return undefined
      return count
    }
    PART_HEAD.lastIndex = 0
    if (!PART_HEAD.test(text.slice(at, at + MAX_HEAD_LENGTH))) return undefined
    at = text.indexOf(delimiter, at)
    if (at < 0 || !text.startsWith('\r\n', at - 2)) return undefined
  }
  return undefined
}
