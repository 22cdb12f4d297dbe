import { fileURLToPath } from 'node:url'
import type { FastifyInstance } from 'fastify'
import { isNode, isPair, isSeq, LineCounter, parseDocument, stringify, visit } from 'yaml'
import type { Log } from '../log.ts'
import { formatProblem, PolicyError, type Problem } from '../policy/errors.ts'
import { withOwnRoutes } from '../policy/own-routes.ts'
import { printable } from '../printable.ts'
import { defaultPlace, stateDirectory } from '../quota/state/place.ts'
import { ADDRESS_FORM, parseAddress } from './address.ts'
import { Runtime, type RuntimeSettings } from './runtime.ts'

/** What errors call a policy that was given as an object. Its paths start from the working directory. */
const INLINE_NAME = 'spillway-policy'
/** The port is not known yet. Each process with the same policy then takes a state file of its own. */
const ANY_PORT = { host: '', port: 0 }

/** They may come from plain JavaScript. */
interface Options {
  readonly policy?: unknown
  readonly admin?: unknown
}

/** The contexts that have the plugin, by their application's server. */
const contexts = new WeakMap<object, FastifyInstance[]>()

export async function startInService(app: FastifyInstance, options: Options): Promise<Runtime> {
  const settings = settingsOf(options, app.log)
  claim(app)
  try {
    return await Runtime.start(settings)
  } catch (error) {
    const { policyText } = settings
    if (error instanceof PolicyError && policyText !== undefined)
      error.message = error.problems.map((problem): string => byKeys(problem, policyText)).join('\n')
    throw error
  }
}

/** A request follows one policy, so a second would be skipped in silence. A context inherits from its parent. */
function claim(app: FastifyInstance): void {
  const others = contexts.get(app.server) ?? []
  if (app.hasDecorator('spillway') || others.some((other) => Object.prototype.isPrototypeOf.call(app, other))) {
    throw new Error(
      'Spillway is already registered for these routes. Register it once, or in contexts that do not hold one another.',
    )
  }
  contexts.set(app.server, [...others, app])
}

function settingsOf({ policy: given, admin }: Options, log: Log): RuntimeSettings {
  const policy = given instanceof URL ? fileURLToPath(given) : given
  const { env } = process
  const address = admin === undefined ? undefined : parseAddress(String(admin))
  if (admin !== undefined && !address) throw new TypeError(`Spillway's admin option is not an address. ${ADDRESS_FORM}`)
  const common = { env, log, adaptPolicy: withOwnRoutes, admin: address && { address, option: 'the admin option' } }
  if (typeof policy === 'string' && policy !== '') {
    return { ...common, policyPath: policy, statePlace: defaultPlace(() => stateDirectory(env), policy, ANY_PORT) }
  }
  if (typeof policy !== 'object' || policy === null || Array.isArray(policy)) {
    throw new TypeError("Spillway's policy option must be the path of a policy file, or an object of the same shape.")
  }
  // An empty file is refused, since it may be half written. An empty object asks for shedding alone.
  const written = Object.keys(policy).length === 0 ? { limits: {} } : policy
  return { ...common, policyPath: INLINE_NAME, policyText: stringify(written, { aliasDuplicateObjects: false }) }
}

/** Names a problem's place as in `policy.endpoints[1].cost`, since nobody has seen the lines of an object's text. */
function byKeys(problem: Problem, text: string): string {
  if (problem.file !== INLINE_NAME) return formatProblem(problem)
  const lineCounter = new LineCounter()
  const document = parseDocument(text, { lineCounter })
  const offset = (lineCounter.lineStarts[problem.line - 1] ?? 0) + problem.column - 1
  let keys = ''
  visit(document, (_, node, parents): void => {
    if (!isNode(node) || node.range?.[0] !== offset) return
    const path = [...parents, node]
    keys = path
      .map((step, depth): string => {
        if (isPair(step)) return `.${step.key}`
        return isSeq(step) && step !== node ? `[${step.items.indexOf(path[depth + 1])}]` : ''
      })
      .join('')
  })
  return printable(`policy${keys}: ${problem.message}`)
}
