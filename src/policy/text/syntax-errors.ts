import type { ErrorCode, YAMLError } from 'yaml'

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

const QUOTED_OR_COMMENT = /"[^"]*"|'[^']*'|(?<=\s)#.*/g
const BRACES_IN_VALUE = /(?<=[^\s[{,])\{[^{}]*\}/

/** What is wrong on a line that YAML cannot parse. `column` is set where it is known better than the parser does. */
export function explainSyntaxError(error: YAMLError, lineText: string): { message: string; column?: number } {
  const unquoted = lineText.replace(QUOTED_OR_COMMENT, (text): string => ' '.repeat(text.length))
  const braces = error.code === 'TAB_AS_INDENT' ? null : BRACES_IN_VALUE.exec(unquoted)
  if (braces === null) return { message: `invalid YAML: ${MESSAGES[error.code] ?? error.message}` }
  const example = unquoted[braces.index - 1] === '$' ? `"\${NAME}"` : '"GET /users/{id}"'
  return {
    message: `inside { … } or [ … ], a value with braces needs quotes around it, as in ${example}`,
    column: braces.index + 1,
  }
}
