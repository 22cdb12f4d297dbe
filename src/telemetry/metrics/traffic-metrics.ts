import type { Registry } from 'prom-client'
import { type ClassTally, OUTCOMES, SHED_CAUSES, type Tally } from '../tally.ts'
import { addCounter } from './scraped-metrics.ts'

/** What became of requests. */
export function addTrafficMetrics(registry: Registry, tally: Tally): void {
  function* classes(): Generator<[ClassTally, { upstream: string; priority: string }]> {
    for (const [upstream, byRank] of tally.upstreams) {
      for (const counts of byRank) yield [counts, { upstream, priority: counts.priority }]
    }
  }

  addCounter(registry, {
    name: 'spillway_requests_total',
    help: 'Requests, by how they ended.',
    labelNames: ['upstream', 'priority', 'outcome'],
    read(emit): void {
      for (const [counts, labels] of classes()) {
        for (const outcome of OUTCOMES) emit(counts.outcomes[outcome], { ...labels, outcome })
      }
    },
  })
  addCounter(registry, {
    name: 'spillway_shed_total',
    help: 'Requests shed, by what was full.',
    labelNames: ['upstream', 'priority', 'cause'],
    read(emit): void {
      for (const [counts, labels] of classes()) {
        for (const cause of SHED_CAUSES) emit(counts.shed[cause], { ...labels, cause })
      }
    },
  })
  addCounter(registry, {
    name: 'spillway_shadow_shed_total',
    help: 'Requests that shadow shedding would have shed.',
    labelNames: ['upstream', 'priority'],
    read(emit): void {
      for (const [counts, labels] of classes()) emit(counts.shadowShed, labels)
    },
  })
  addCounter(registry, {
    name: 'spillway_limit_refusals_total',
    help: 'Requests that a limit refused, or in shadow mode would have.',
    labelNames: ['limit', 'mode'],
    read(emit): void {
      for (const [limit, counts] of tally.limits) {
        emit(counts.enforced, { limit, mode: 'enforced' })
        emit(counts.shadow, { limit, mode: 'shadow' })
      }
    },
  })
  addCounter(registry, {
    name: 'spillway_estimated_costs_total',
    help: 'Charges settled by an estimate, because the response gave no final count of tokens.',
    labelNames: ['limit'],
    read(emit): void {
      for (const [limit, counts] of tally.limits) emit(counts.estimated, { limit })
    },
  })
  addCounter(registry, {
    name: 'spillway_bad_requests_total',
    help: 'Requests and connections turned away before any quota or shedding.',
    labelNames: ['reason'],
    read(emit): void {
      for (const [reason, count] of Object.entries(tally.badRequests)) emit(count, { reason })
    },
  })
}
