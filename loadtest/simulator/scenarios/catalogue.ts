import type { Checked } from '../checks.ts'
import { BOTTLENECKS } from './bottlenecks.ts'
import { FAIRNESS } from './fairness.ts'
import { FLEET } from './fleet.ts'
import { HARMLESS } from './harmless.ts'
import { LONG_CALLS } from './long-calls.ts'
import { OVERLOAD } from './overload.ts'
import { REJECTIONS } from './rejections.ts'
import { REPLICAS } from './replicas.ts'
import { ROUTES } from './routes.ts'
import { SLOW_ROUTES } from './slow-routes.ts'
import { SLOWDOWNS } from './slowdowns.ts'

export const TOPICS: Record<string, Record<string, Checked>> = {
  overload: OVERLOAD,
  'overload and 503s': REJECTIONS,
  'no overload': HARMLESS,
  slowdowns: SLOWDOWNS,
  routes: ROUTES,
  'slow routes': SLOW_ROUTES,
  bottlenecks: BOTTLENECKS,
  'polls and streams': LONG_CALLS,
  replicas: REPLICAS,
  fairness: FAIRNESS,
  'a fleet': FLEET,
}

export const SCENARIOS: ReadonlyMap<string, Checked> = new Map(Object.values(TOPICS).flatMap(Object.entries))
