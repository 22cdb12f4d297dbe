import type { Random } from '../../../src/clock.ts'
import type { PoolSettings } from '../scenario.ts'
import { logUniform } from './between.ts'

/** More than a small fleet forwards. */
const MAX_CAPACITY_RPS = 6000
const MIN_REPLICA_WORKERS = 3
/** How often each complication is added to a story. */
const TWIST_SHARE = 0.2

/** The size of the service that a story is told of, and what else is true of it. */
export interface Scale {
  /** On all healthy replicas together. */
  readonly workers: number
  readonly meanMs: number
  readonly sigma: number
  readonly gateways: number
  readonly replicas: number
  /** The largest replica has up to three times the workers of the smallest. */
  readonly unequal: boolean
  readonly discipline: NonNullable<PoolSettings['discipline']>
  /** A fifth of the calls go to a route that is eleven times slower than the rest. */
  readonly mixed: boolean
  /** Long polls wait beside the calls. */
  readonly polls: boolean
  readonly unlisted: boolean
}

export function drawScale(random: Random): Scale {
  const between = (low: number, high: number): number => Math.round(logUniform(random)(low, high))
  const twist = (): boolean => random() < TWIST_SHARE
  const workers = between(3, 600)
  const mostReplicas = Math.floor(workers / MIN_REPLICA_WORKERS)
  const replicas = random() < 0.35 ? Math.min(between(2, 8), mostReplicas) : 1
  const otherDiscipline = random() < 0.5 ? 'newest-first' : 'shared-cores'
  return {
    workers,
    meanMs: between(Math.max(5, (1000 * workers) / MAX_CAPACITY_RPS), 2000),
    sigma: Math.round(12 * random()) / 10,
    gateways: random() < 0.5 ? 1 : between(2, workers >= 50 && twist() ? 50 : 8),
    replicas,
    unequal: 2 * replicas <= mostReplicas && random() < 0.4,
    discipline: twist() ? otherDiscipline : 'oldest-first',
    mixed: twist(),
    polls: twist(),
    unlisted: random() < 0.5,
  }
}

/** Each healthy replica's workers. They add up to `workers`. */
export function splitWorkers({ workers, replicas, unequal }: Scale): number[] {
  const upTo = (count: number): number => {
    const share = count / replicas
    return Math.round(workers * (unequal ? (share + share ** 2) / 2 : share))
  }
  return Array.from({ length: replicas }, (_, index): number => upTo(index + 1) - upTo(index))
}

export function describeScale(scale: Scale): string {
  const { workers, meanMs, sigma, gateways, replicas, discipline } = scale
  return [
    `${workers} workers, ${meanMs} ms, spread ${sigma}`,
    gateways > 1 && `${gateways} gateways`,
    replicas > 1 && `${replicas} ${scale.unequal ? 'unequal ' : ''}replicas`,
    discipline !== 'oldest-first' && discipline,
    scale.mixed && 'mixed routes',
    scale.polls && 'polls',
    scale.unlisted && 'unlisted',
  ]
    .filter(Boolean)
    .join(', ')
}
