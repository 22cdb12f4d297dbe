import type { Registry } from 'prom-client'
import type { GatewayView } from '../gateway-view.ts'
import type { Tally } from '../tally.ts'
import { addCounter, addGauge } from './scraped-metrics.ts'

const LOAD_GAUGES = [
  ['limit', 'spillway_concurrency_limit', "The fleet's limits, summed over bottlenecks that are not open; or +Inf."],
  ['share', 'spillway_concurrency_share', "This gateway's part of the limit."],
  ['inFlight', 'spillway_in_flight', 'Requests that hold a slot.'],
  ['queued', 'spillway_queued', 'Requests that wait for a slot.'],
  ['gateways', 'spillway_sharing_gateways', 'Gateways that share the limit, this one included.'],
] as const

const REDIS_COUNTERS = [
  ['calls', 'spillway_redis_calls_total', 'Script calls sent to Redis.'],
  ['failures', 'spillway_redis_failures_total', 'Script calls that failed or timed out.'],
  ['outages', 'spillway_redis_outages_total', 'Times that counting fell back to this process.'],
  ['losses', 'spillway_redis_data_losses_total', 'Times that Redis was found flushed, or restarted empty.'],
] as const

function addUpstreamMetrics(registry: Registry, view: GatewayView): void {
  for (const [field, name, help] of LOAD_GAUGES) {
    addGauge(registry, {
      name,
      help,
      labelNames: ['upstream'],
      read(emit): void {
        for (const load of view.loads()) emit(load[field], { upstream: load.upstream })
      },
    })
  }
  addGauge(registry, {
    name: 'spillway_streams',
    help: 'Open event streams, WebSockets and slow transfers.',
    labelNames: ['upstream'],
    read(emit): void {
      const streams = view.streams()
      for (const upstream of view.policy().upstreams.keys()) emit(streams.get(upstream) ?? 0, { upstream })
    },
  })
}

function addRedisMetrics(registry: Registry, view: GatewayView): void {
  addGauge(registry, {
    name: 'spillway_redis_fallback',
    help: '1 while the policy names a Redis that this gateway cannot use.',
    read: (emit): void => emit(Number(view.redis()?.available === false)),
  })
  for (const [field, name, help] of REDIS_COUNTERS) {
    addCounter(registry, { name, help, read: (emit): void => emit(view.redis()?.stats[field] ?? 0) })
  }
}

function addPolicyMetrics(registry: Registry, view: GatewayView, tally: Tally): void {
  addGauge(registry, {
    name: 'spillway_policy_info',
    help: 'Always 1. Gateways on the same policy have the same digest.',
    labelNames: ['digest'],
    read: (emit): void => emit(1, { digest: view.policy().digest }),
  })
  addGauge(registry, {
    name: 'spillway_policy_last_reload_successful',
    help: '0 while the policy file is bad and the last good policy stays in force.',
    read: (emit): void => emit(Number(tally.lastReloadSucceeded)),
  })
  addGauge(registry, {
    name: 'spillway_failing_endpoints',
    help: 'Endpoints that fail every request while their upstream answers others.',
    labelNames: ['upstream'],
    read(emit): void {
      for (const upstream of tally.upstreams.keys()) {
        emit(tally.failingEndpoints.of(upstream, view.policy()).length, { upstream })
      }
    },
  })
  addGauge(registry, {
    name: 'spillway_key_list_stale',
    help: "1 while the last fetch of a key list's URL has not renewed it.",
    read: (emit): void => emit(Number(view.hasStaleKeyList())),
  })
  addCounter(registry, {
    name: 'spillway_policy_reloads_total',
    help: 'Reloads of the policy.',
    labelNames: ['result'],
    read(emit): void {
      for (const [result, count] of Object.entries(tally.reloads)) emit(count, { result })
    },
  })
}

/** How the gateway, its upstreams, Redis and the policy stand now. */
export function addStateMetrics(registry: Registry, view: GatewayView, tally: Tally): void {
  addGauge(registry, {
    name: 'spillway_ready',
    help: '1 while /readyz answers 200.',
    read: (emit): void => emit(Number(view.unreadyReason() === undefined)),
  })
  addGauge(registry, {
    name: 'spillway_quota_waiting',
    help: 'Requests that wait for room in a limit.',
    read: (emit): void => emit(view.quotaWaiting()),
  })
  addGauge(registry, {
    name: 'spillway_held_body_bytes',
    help: 'Memory of the request bodies that are held for rules.',
    read: (emit): void => emit(view.heldBodyBytes()),
  })
  addUpstreamMetrics(registry, view)
  addRedisMetrics(registry, view)
  addPolicyMetrics(registry, view, tally)
}
