import { RANK } from '../../policy/priority.ts'
import { ROUTES } from '../tuning.ts'
import type { Work } from '../work.ts'
import { Route } from './route.ts'

const ANY = '*'
/** A word, perhaps with a version such as `v2` or `oauth2`. Anything else is an id, a hash or a slug. */
const NAME = /^(?![a-f\d]{6,}$)[a-z_$.][a-z_.:-]{0,30}\d{0,2}$/
const EXTENSION = /\.[a-z][a-z\d]{1,4}$/
/** These run code, so their names tell handlers apart. */
const SCRIPT = /\.(php|aspx?|jsp|cgi)$/

interface Branch {
  readonly children: Map<string, Branch>
  /** By rank. The policy and the caller choose a request's class, and calls of different classes often differ. */
  readonly routes: (Route | undefined)[]
}

function newBranch(): Branch {
  return { children: new Map(), routes: [] }
}

function templateOf(segment: string): string {
  const extension = segment.includes('.') ? EXTENSION.exec(segment)?.[0] : undefined
  if (extension && !SCRIPT.test(extension)) return ANY + extension
  return NAME.test(segment) ? segment : ANY
}

/** Learns one upstream's route templates from its traffic, in bounded memory. */
export class RouteTable {
  readonly byKey = new Map<string, Route>()
  /** Its first two levels are the policy's endpoint and the method. */
  readonly #root = newBranch()

  /** Once the table is nearly full, a new path counts with the others under the longest prefix that is known. */
  find(work: Work): Route {
    const { segments } = work
    const { size } = this.byKey
    const learns = size < ROUTES.learnedShare * ROUTES.max
    let branch = childOf(childOf(this.#root, work.endpoint.name), work.method)
    const path: string[] = []
    for (const segment of segments) {
      const { children } = branch
      let name = children.has(segment) ? segment : templateOf(segment)
      if (!children.has(name) && (children.size >= ROUTES.maxSiblings || !learns)) name = ANY
      if (path.length === ROUTES.maxDepth || (!learns && !children.has(name))) name = '**'
      if (size >= ROUTES.max && !children.has(name)) return this.#overflow(work)
      branch = childOf(branch, name)
      path.push(name)
      if (name === '**') break
    }
    const rank = RANK[work.priority]
    const known = branch.routes[rank]
    if (known) return known
    return size < ROUTES.max ? this.#add(branch, work, `${work.method} /${path.join('/')}`) : this.#overflow(work)
  }

  /** Forgets the routes that have gone out of use. */
  sweep(nowMs: number): void {
    this.#prune(this.#root, nowMs)
  }

  /** One for each endpoint, method and class, which the policy bounds. */
  #overflow(work: Work): Route {
    const branch = childOf(childOf(childOf(this.#root, work.endpoint.name), work.method), '**')
    return branch.routes[RANK[work.priority]] ?? this.#add(branch, work, `${work.method} /**`)
  }

  #add(branch: Branch, { endpoint, priority }: Work, template: string): Route {
    const route = new Route(endpoint.name, template, priority)
    branch.routes[route.rank] = route
    this.byKey.set(route.key, route)
    return route
  }

  /** Returns whether anything is left of the branch. */
  #prune({ children, routes }: Branch, nowMs: number): boolean {
    for (const [name, child] of children) if (!this.#prune(child, nowMs)) children.delete(name)
    for (const [rank, route] of routes.entries()) {
      if (!route?.isForgotten(nowMs)) continue
      routes[rank] = undefined
      this.byKey.delete(route.key)
    }
    return children.size > 0 || routes.some(Boolean)
  }
}

function childOf({ children }: Branch, name: string): Branch {
  let child = children.get(name)
  if (!child) {
    child = newBranch()
    children.set(name, child)
  }
  return child
}
