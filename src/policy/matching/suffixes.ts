import { globAt, MAX_SEGMENTS, type Pattern } from './pattern.ts'
import type { Route } from './router.ts'

type Segments = readonly string[]

/** A path, and where it leads. */
interface Match {
  readonly segments: Segments
  readonly route: Route
}

const SCRIPT = /\.(?:php\d?|phtml|f?cgi|pl|py|rb|aspx?|as[hm]x|axd|svc|jspx?|cf[mc])$/
const FRONT_CONTROLLER = 'index.php'
/** Some servers drop what follows a NUL, and spaces at the end. */
const PADDING = /\0.*|(?<![\0- ])[\0- ]+$/s
/** A stem is one of the policy's literals, and none has this many dots. */
const MAX_DOTS = 8

const NUMBER_OR_UUID_WITH_SUFFIX = /^(\+?\d+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})\.(?:[a-z][^@]*)?$/
const FORMAT = /(?<=.)\.(?:json|xml|html|csv|txt|atom|rss|yaml|pdf)$/

/**
 * The shorter paths that a server may take this one for: Rails routes `/login.json` to `/login`, and PHP runs
 * `/login.php` for `/login.php/x` and `/login` for `/index.php/login`. A spelling that the policy lists has none.
 */
export function* shorterReadings<M extends Match>(path: M, match: (segments: Segments) => M): Generator<M> {
  yield* withoutExtension(path, match)
  const { segments } = path
  const at = segments.findIndex(isScript)
  if (at < 0 || at === segments.length - 1) return
  const goesOn = (pattern: Pattern): boolean => pattern.segments[at] !== undefined && pattern.segments.length > at + 1
  if (path.route.patterns.some(goesOn)) return
  const script = match(segments.slice(0, at + 1))
  if (isNamedAt(script, at)) yield script
  if (segments[at] !== FRONT_CONTROLLER) return
  const routed = match(segments.toSpliced(at, 1))
  if (routed.route.patterns.some((pattern): boolean => !path.route.patterns.includes(pattern))) yield routed
  yield* withoutExtension(routed, match)
}

function* withoutExtension<M extends Match>(path: M, match: (segments: Segments) => M): Generator<M> {
  const last = path.segments.length - 1
  if (last < 0 || last >= MAX_SEGMENTS || isSpeltAt(path, last)) return
  for (const stem of stemsOf(path.segments[last] as string)) {
    const shorter = match(path.segments.with(last, stem))
    if (isNamedAt(shorter, last)) yield shorter
  }
}

function stemsOf(segment: string): string[] {
  const plain = segment.replace(PADDING, '')
  const stems = plain === segment ? [] : [plain]
  for (let dot = plain.indexOf('.', 1); dot > 0 && stems.length < MAX_DOTS; dot = plain.indexOf('.', dot + 1)) {
    stems.push(plain.slice(0, dot))
  }
  return stems
}

function isScript(segment: string, index: number, segments: Segments): boolean {
  return SCRIPT.test(segment) || segments[index - 1] === 'cgi-bin'
}

/** By a literal. `*.css` does not vouch for `/login.css`. */
function isSpeltAt({ route, segments }: Match, index: number): boolean {
  return route.patterns.some((pattern): boolean => globAt(pattern, index, segments.length)?.length === 1)
}

function isNamedAt({ route, segments }: Match, index: number): boolean {
  return route.patterns.some((pattern): boolean => globAt(pattern, index, segments.length) !== undefined)
}

/** Whether a path, as written, can have shorter readings. Most cannot, and this spares them the search. */
export function mayHaveSuffix(path: string): boolean {
  return /[.%]|cgi-bin/i.test(path)
}

/** The id in a path's last segment. Only a sure suffix goes: `john.doe` and `john.smith` are different people. */
export function withoutFormat(segment: string): string {
  return NUMBER_OR_UUID_WITH_SUFFIX.exec(segment)?.[1] ?? segment.replace(FORMAT, '')
}
