import type { z } from 'zod'
import { advice, listOf, nearest } from '../text/wording.ts'
import type { Path, YamlFile } from '../text/yaml-file.ts'

type Issue = z.core.$ZodIssue
type Container = Record<PropertyKey, unknown>

/** What the data was read from. */
export type Source = Pick<YamlFile, 'problems' | 'place' | 'written' | 'hasFailed'>

interface Validated<T> {
  /** What is left once each bad value is taken out, so that later checks can still run on the rest. */
  readonly value: T | undefined
  /** What was taken out, and the keys that are absent only because they were misspelt. */
  readonly removed: readonly Path[]
}

/** Adds a problem to the file for each value that does not fit the schema. */
export function validate<T>(schema: z.ZodType<T>, file: Source, data: unknown): Validated<T> {
  let removed: Path[] = []
  for (let first = true; ; first = false) {
    const result = schema.safeParse(data)
    if (result.success) return { value: result.data, removed }
    const issues = result.error.issues.flatMap(chooseBranch)
    if (first) {
      removed = reportUnknownKeys(issues, file)
      reportValues(issues, file, data, new Set(removed.map((path): string => path.join('\n'))))
    }
    // A required value that is already absent takes its parent with it.
    const paths = issues
      .flatMap(pathsOf)
      .map((path): Path => (valueAt(data, path) === undefined ? path.slice(0, -1) : path))
    for (const path of paths) {
      const key = path.at(-1)
      if (key === undefined) return { value: undefined, removed }
      const parent = valueAt(data, path.slice(0, -1)) as Container | undefined
      if (parent) parent[key] = undefined
      removed.push(path)
    }
    for (const issue of issues) {
      if (issue.code !== 'unrecognized_keys') continue
      for (const key of issue.keys) delete (valueAt(data, issue.path) as Container | undefined)?.[key]
    }
  }
}

/** The forms of a union differ in shape (scalar, list or map), so the one with the value's shape was meant. */
function chooseBranch(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union') return [issue]
  const branches = issue.errors.map((branch): Issue[] => branch.flatMap(chooseBranch))
  const isWrongShape = ({ code, path }: Issue): boolean => code === 'invalid_type' && path.length === 0
  const meant = branches.find((branch): boolean => !branch.some(isWrongShape))
  if (meant) return meant.map((inner): Issue => ({ ...inner, path: [...issue.path, ...inner.path] }))
  const message = branches.map((branch): string | undefined => branch[0]?.message).join(', or ')
  return [{ code: 'invalid_type', expected: 'union', path: issue.path, message }]
}

function pathsOf(issue: Issue): Path[] {
  return issue.code === 'unrecognized_keys' ? issue.keys.map((key): Path => [...issue.path, key]) : [issue.path]
}

function valueAt(data: unknown, path: Path): unknown {
  return path.reduce((value, key): unknown => (value as Container | undefined)?.[key], data)
}

/** Returns the keys that were probably meant. */
function reportUnknownKeys(issues: readonly Issue[], file: Source): Path[] {
  const meant: Path[] = []
  for (const issue of issues) {
    if (issue.code !== 'unrecognized_keys') continue
    const known = issue.message.split(' ')
    for (const key of issue.keys) {
      const path = [...issue.path, key]
      const guess = nearest(key, known)
      if (guess) meant.push([...issue.path, guess])
      file.problems.push({ ...file.place(path, 'key'), message: explainUnknownKey(key, known, file.written(path)) })
    }
  }
  return meant
}

function reportValues(issues: readonly Issue[], file: Source, data: unknown, misspelt: ReadonlySet<string>): void {
  for (const issue of issues) {
    const { path } = issue
    if (issue.code === 'unrecognized_keys' || file.hasFailed(path)) continue
    if (valueAt(data, path) === undefined && misspelt.has(path.join('\n'))) continue
    file.problems.push({ ...file.place(path), message: explainValue(issue, valueAt(data, path), file.written(path)) })
  }
}

function explainUnknownKey(key: string, known: readonly string[], written: string | undefined): string {
  const glued = known.find((name): boolean => key.startsWith(`${name}:`))
  if (glued) return `expected a space after "${glued}:"`
  const holdsSecrets = known.some((name): boolean => ['key', 'secret', 'password'].includes(name))
  // In `{ key: abc,def }` the comma makes half of the secret a key, and `{ THE_SECRET: acme }` all of it.
  const mayBeSecret =
    holdsSecrets && nearest(key, known) === undefined && (written === '' || !/^[a-z]{1,16}$/i.test(key))
  const unknown = mayBeSecret ? `unknown key; expected ${listOf(known)}` : `unknown key "${key}"; ${advice(key, known)}`
  return written === '' && !nearest(key, known)
    ? `${unknown} (inside { … }, a value with a comma needs quotes)`
    : unknown
}

function explainValue(issue: Issue, value: unknown, written: string | undefined): string {
  const label = issue.path.findLast((key): key is string => typeof key === 'string') ?? 'file'
  const expectation = issue.code === 'invalid_type' ? `expected ${issue.message}` : issue.message
  if (value === undefined) return `${label} is missing: ${expectation}`
  if (value === '') return `${label} is empty: ${expectation}`
  const isShown = issue.code === 'custom' && !issue.params?.secret && written !== undefined
  return `invalid ${label}${isShown ? ` ${JSON.stringify(written.slice(0, 100))}` : ''}: ${expectation}`
}
