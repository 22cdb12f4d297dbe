// HAProxy as an operator would tune it who knew the scenario. docs/scenarios.md lists what it is told.
import { PRIORITIES, RANK } from '../../src/policy/priority.ts'
import { CALLER_HEADER } from '../harness/gateway.ts'
import type { Checked } from '../simulator/checks.ts'
import { type ReplicaSettings, routeOf, type Stream, timeoutMsOf } from '../simulator/scenario.ts'
import { hostOf, LOOPBACK, ROUTE_HEADER } from './wire.ts'

/** Enough calls to keep every worker busy, and few enough for the order to be decided in HAProxy's queue. */
const SLOTS_PER_WORKER = 1.5
/** A request may queue for this share of its client's timeout, which leaves time to serve it. */
const QUEUE_SHARE = 0.6
/** A caller that sends more than this in a second goes behind the rest of its class. */
const HEAVY_RPS = 100
/** Each class has twice this many places in HAProxy's order: the first half by hash of the caller, then the heavy. */
const PLACES = 256
/** A health check fails after this many mean latencies. */
const CHECK_LATENCIES = 8
const MAX_WEIGHT = 256

export function haproxyConfig(scenario: Checked, port: number, replicaPorts: readonly number[]): string {
  const replicas = replicaPorts.map(
    (_, index): ReplicaSettings => ({ ...scenario.service, ...scenario.replicas?.[index] }),
  )
  const speeds = replicas.map(({ workers, slowBy = 1 }): number => workers / slowBy)
  const backend = (
    name: string,
    options: readonly string[],
    slotsOf?: (replica: ReplicaSettings) => number,
  ): string[] => [
    `backend ${name}`,
    ...options,
    ...replicas.map((replica, index): string => {
      const weight = Math.ceil((MAX_WEIGHT * (speeds[index] as number)) / Math.max(...speeds))
      const limit = slotsOf ? `maxconn ${Math.ceil(slotsOf(replica) / (scenario.gateways ?? 1))}` : ''
      return `server replica${index} ${LOOPBACK}:${replicaPorts[index]} weight ${weight} ${limit}`
    }),
  ]
  const dependencies = Object.entries(scenario.dependencies ?? {})
  const workless = routesWithoutWorkers(scenario)
  const queued = scenario.traffic.filter((stream): boolean => !workless.includes(routeOf(stream)))
  const patienceMs = Math.max(...queued.map((stream): number => timeoutMsOf(scenario, stream)))

  return [
    'global',
    'nbthread 1',
    'maxconn 4000',
    'defaults',
    'mode http',
    'balance leastconn',
    'http-reuse always',
    'retries 1',
    'option redispatch 1',
    'timeout connect 1s',
    'timeout client 5m',
    'timeout server 5m',
    `timeout queue ${Math.round(QUEUE_SHARE * patienceMs)}ms`,
    'frontend gateway',
    `bind ${LOOPBACK}:${port}`,
    ...priorityRules(scenario.traffic),
    ...earlyRefusals(scenario),
    ...routing('unlimited', workless),
    ...dependencies.flatMap(([name, { serviceMs }]): string[] => routing(name, Object.keys(serviceMs))),
    'default_backend service',
    ...backend('service', outlierDetection(scenario), slotsFor),
    ...backend('unlimited', ['option abortonclose']),
    ...dependencies.flatMap(([name, { workers }]): string[] =>
      backend(name, [], (): number => (SLOTS_PER_WORKER * workers) / replicas.length),
    ),
    '',
  ].join('\n')
}

function slotsFor({ workers, backlog = Infinity, prefillMs }: ReplicaSettings): number {
  // A stream that queued in the service would wait for its first token behind lower classes.
  return prefillMs ? workers : Math.min(SLOTS_PER_WORKER * workers, workers + backlog)
}

/** Long polls, routes that a cache always answers, and routes that will hang while the others do not. */
function routesWithoutWorkers({ service, serviceEvents = [] }: Checked): string[] {
  const where = (byRoute: ReplicaSettings['cached'] = {}, value: number): string[] =>
    Object.keys(byRoute).filter((route): boolean => byRoute[route] === value)
  const hung = serviceEvents.flatMap((event): string[] =>
    'service' in event ? where(event.service.serviceMs, Infinity) : [],
  )
  const someWork = Object.keys(service.serviceMs).some((route): boolean => !hung.includes(route))
  return [...Object.keys(service.pollMs ?? {}), ...where(service.cached, 1), ...(someWork ? hung : [])]
}

function routing(backend: string, routes: readonly string[]): string[] {
  return routes.length > 0 ? [`use_backend ${backend} if { req.hdr(${ROUTE_HEADER}) -m str ${routes.join(' ')} }`] : []
}

function priorityRules(traffic: readonly Stream[]): string[] {
  // The same visitors then win at every step, so their visits finish.
  const byCaller = traffic.some(({ steps = 1 }): boolean => steps > 1)
  const place = byCaller ? `req.hdr(${CALLER_HEADER}),crc32(1),mod(${PLACES})` : 'int(0)'
  return [
    'stick-table type string size 100k expire 10s store http_req_rate(1s)',
    `http-request track-sc0 req.hdr(${CALLER_HEADER})`,
    `acl heavy sc_http_req_rate(0) gt ${HEAVY_RPS}`,
    ...PRIORITIES.flatMap((priority): string[] => {
      const first = 2 * PLACES * RANK[priority]
      return [
        `acl ${priority} req.hdr(host) -m str ${hostOf(priority)}`,
        `http-request set-priority-class ${place},add(${first}) if ${priority}`,
        `http-request set-priority-class int(${first + PLACES}) if ${priority} heavy`,
      ]
    }),
  ]
}

/** Only where refusals are timed, since elsewhere a request does better to wait. */
function earlyRefusals({ checks, service }: Checked): string[] {
  if (!checks.some(({ name }): boolean => name.includes('refusal'))) return []
  return [
    `http-request return status 503 if bulk { queue(service) ge ${service.workers} }`,
    `http-request return status 503 if background { queue(service) ge ${2 * service.workers} }`,
  ]
}

/** Only where a single replica changes, since HAProxy would also eject replicas that are all equally bad. */
function outlierDetection({ service, serviceEvents = [] }: Checked): string[] {
  const [route, meanMs = 0] = Object.entries(service.serviceMs)[0] ?? []
  if (!serviceEvents.some((event): boolean => 'service' in event && event.replica !== undefined)) return []
  return [
    'option httpchk',
    `http-check send meth GET uri /${route}/0 ver HTTP/1.1 hdr host ${hostOf('critical')} hdr ${ROUTE_HEADER} ${route}`,
    `timeout check ${Math.ceil(CHECK_LATENCIES * meanMs)}ms`,
    'default-server check inter 500ms fall 1 rise 4 observe layer7 error-limit 5 on-error mark-down',
  ]
}
