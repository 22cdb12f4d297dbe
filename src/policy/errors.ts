export interface Place {
  readonly file: string
  readonly line: number
  readonly column: number
}

/** Something wrong with a policy. Its message never holds a key or a secret. */
export interface Problem extends Place {
  readonly message: string
}

export function formatProblem({ file, line, column, message }: Problem): string {
  return `${file}:${line}:${column}: ${message}`
}

/** Every problem of a policy, one a line. */
export class PolicyError extends Error {
  override readonly name = 'PolicyError'
  readonly problems: readonly Problem[]
  /** The files that were read or looked for, as absolute paths: a change to any of them may mend the policy. */
  readonly files: readonly string[]

  constructor(problems: readonly Problem[], files: readonly string[]) {
    const sorted = problems.toSorted(
      (a, b): number => a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column,
    )
    // A mistake under an anchor is found once for each alias of it.
    const distinct = new Map(sorted.map((problem): [string, Problem] => [formatProblem(problem), problem]))
    super([...distinct.keys()].join('\n'))
    this.problems = [...distinct.values()]
    this.files = files
  }
}

/** Thrown by the parser of one value. The message says what would be right, and does not repeat the value. */
export class BadValue extends Error {}
