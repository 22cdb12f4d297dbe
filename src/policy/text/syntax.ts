import { CST, type ErrorCode, Lexer, LineCounter, type Node, type YAMLError } from 'yaml'
import { OverLimit, parseBounded } from './bounded-parse.ts'

/** The parser's own messages for these quote the text, which may be a secret, or speak of its internals. */
const MESSAGES: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash starts an escape inside double quotes; use single quotes',
  BAD_DIRECTIVE: 'a line cannot start with %; remove it',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation here, and put quotes around a value that holds ": "',
  MULTIPLE_DOCS: 'expected one YAML document; remove this ---',
  TAB_AS_INDENT: 'YAML is indented with spaces; replace this tab',
  TAG_RESOLVE_FAILED: 'a value that starts with ! needs quotes',
  UNEXPECTED_TOKEN: 'unexpected text; check the indentation, brackets and quotes here',
}

const BRACES_IN_VALUE = /(?<=[^\s[{,])(?<!":)\{[^{}\s]*\}/g

/** What pasting leaves behind. It is hard to see, and the parser stumbles over it only further on. */
const PASTED: readonly (readonly [RegExp, string])[] = [
  [/^ *\t+[^\s#]/gm, 'YAML is indented with spaces; replace this tab'],
  [/^(?:[^#\n]*[:-]| *)\u00a0/gm, 'this line holds a no-break space; replace it with a plain one'],
  [/^```/gm, 'remove this Markdown fence'],
]

interface SyntaxFault {
  readonly offset: number
  readonly message: string
}

/** A parser, and what its errors call the text. */
export interface Syntax<Contents> {
  readonly name: string
  parse(text: string, lines?: LineCounter): { contents: Contents; errors: YAMLError[] }
}

const POLICY_YAML: Syntax<Node | null> = { name: 'YAML', parse: parseBounded }

interface Parsed<Contents> {
  readonly contents: Contents | null
  readonly lines: LineCounter
  readonly faults: SyntaxFault[]
}

/** Parses with every scalar left a string. */
export function parseYaml(saved: string): Parsed<Node | null> {
  return parseAs(POLICY_YAML, saved)
}

/** There is at most one fault for each line. */
export function parseAs<Contents>(syntax: Syntax<Contents>, saved: string): Parsed<Contents> {
  const lines = new LineCounter()
  try {
    // A lone CR is a line break in YAML, but not to this parser.
    return parseAndExplain(syntax, saved.replace(/\r\n?/g, '\n'), lines)
  } catch (error) {
    if (!(error instanceof OverLimit)) throw error
    return { contents: null, lines, faults: [{ offset: error.offset, message: error.message }] }
  }
}

function parseAndExplain<Contents>(
  { name, parse }: Syntax<Contents>,
  text: string,
  lines: LineCounter,
): Parsed<Contents> {
  const { contents, errors } = parse(text, lines)
  if (errors.length === 0) return { contents, lines, faults: [] }
  const lineAt = (offset: number): number => lines.linePos(offset).line
  // Braces inside a flow map derail the parser for lines to come. What it still finds without them is really wrong.
  const masked = text.replace(BRACES_IN_VALUE, (group): string => '_'.repeat(group.length))
  const faults = new Map<number, SyntaxFault>()
  const add = (offset: number, message: string): void => {
    if (!faults.has(lineAt(offset))) faults.set(lineAt(offset), { offset, message })
  }
  const addError = ({ pos, code, message }: YAMLError): void =>
    add(pos[0], `invalid ${name}: ${MESSAGES[code] ?? message}`)
  for (const [pattern, message] of PASTED) {
    for (const { index } of text.matchAll(pattern)) add(index, `invalid ${name}: ${message}`)
  }
  for (const error of masked === text ? errors : parse(masked).errors) addError(error)
  for (const offset of bracesInFlow(text, masked)) {
    const example = text[offset - 1] === '$' ? `"\${NAME}"` : '"GET /users/{id}"'
    add(offset, `inside { … } or [ … ], a value with braces needs quotes around it, as in ${example}`)
  }
  if (faults.size === 0) for (const error of errors) addError(error)
  return { contents, lines, faults: [...faults.values()] }
}

/** Where an unquoted value inside `{ … }` or `[ … ]` has a brace. `masked` is the text without such braces. */
function* bracesInFlow(text: string, masked: string): Generator<number> {
  let offset = 0
  let depth = 0
  let previous = ''
  for (const token of new Lexer().lex(masked)) {
    if (previous === CST.SCALAR) {
      const braceAt = depth > 0 ? text.slice(offset, offset + token.length).indexOf('{') : -1
      if (braceAt >= 0) yield offset + braceAt
    } else if (token === '{' || token === '[') depth++
    else if (token === '}' || token === ']') depth--
    else if (token === CST.FLOW_END) depth = 0
    // These three are the lexer's own marks, and stand for no text.
    if (token !== CST.SCALAR && token !== CST.DOCUMENT && token !== CST.FLOW_END) offset += token.length
    previous = token
  }
}
