// What is wrong with one upstream. The shares that make a finding `bad` also page, in config/deploy/alerts.yaml.
import type { Priority } from '../../policy/priority.ts'
import { REASONS, type UpstreamStatus } from '../../shedding/status.ts'
import type { FailingEndpoint } from '../../telemetry/failing-endpoints.ts'
import type { Sample } from '../live/dashboard-state.ts'
import { ADMITTED, FAILED, type Fate, FORWARDED, LIMITED, OFFERED, SHED_FOR_UPSTREAM } from '../live/fates.ts'
import { type Finding, listed } from './finding.ts'
import { percent, RECENT_SAMPLES, Traffic } from './traffic.ts'

export interface UpstreamFacts extends UpstreamStatus {
  /** The last minute's, oldest first. */
  readonly samples: readonly Sample[]
  readonly failingEndpoints: readonly FailingEndpoint[]
}

/** Fewer than this are chance, whatever their share. */
const FEW = 3
const MOST_NAMED = 3

const CAUSES: readonly [Fate, string][] = [
  ['upstream_error', 'It answers with 5xx'],
  ['unreachable', 'It cannot be reached'],
  ['timeout', 'It does not answer within its timeout'],
]

function replicas({ upstream, replicas: all, events }: UpstreamFacts): Finding | undefined {
  const down = all.filter(({ state }): boolean => state === 'ejected').map(({ url }): string => url)
  if (down.length === 0) return undefined
  const ejection = events.findLast((event): boolean => event.kind === 'replica' && event.url === down[0])
  const why = ejection ? `${REASONS[ejection.reason]}. ` : ''
  const names = listed(down, MOST_NAMED)
  const left = all.length - down.length
  if (left === 0) {
    const detail = `${why}No replica is in use: ${names}.`
    return { kind: 'no-replica', severity: 'bad', title: `Upstream ${upstream} is down`, detail }
  }
  const title =
    down.length === 1
      ? `Replica ${names} of upstream ${upstream} is down`
      : `${down.length} replicas of upstream ${upstream} are down`
  const others = `Calls go to the other ${left === 1 ? 'one' : left}.`
  const detail = `${down.length === 1 ? why : `${names}. `}${others}`
  return { kind: 'replica-down', severity: 'warn', replicas: names, title, detail }
}

function failing({ upstream, samples }: UpstreamFacts, all: Traffic): Finding | undefined {
  const exceeds = (traffic: Traffic, share: number, count: number, priority?: Priority): boolean =>
    traffic.share(FAILED, FORWARDED, priority) > share && traffic.count(FAILED, priority) >= count
  const describe = (severity: Finding['severity'], traffic: Traffic, priority?: Priority): Finding => {
    const countOf = ([fate]: [Fate, string]): number => traffic.count([fate], priority)
    const [, cause] = CAUSES.reduce((a, b): [Fate, string] => (countOf(b) > countOf(a) ? b : a))
    const share = percent(traffic.share(FAILED, FORWARDED, priority))
    return {
      kind: 'failing',
      requests: traffic.count(FAILED, priority),
      severity,
      title: `Upstream ${upstream} fails ${share} of its ${priority ? `${priority} ` : ''}requests`,
      detail: `${cause}. Failed: ${traffic.byClass(FAILED, FORWARDED)}.`,
    }
  }
  if (exceeds(all, 0.05, FEW)) return describe('bad', all)
  const critical = Traffic.enough(samples, 'critical')
  if (exceeds(critical, 0.05, FEW, 'critical')) return describe('bad', critical, 'critical')
  return exceeds(all, 0.02, 2 * FEW) || exceeds(all, 0.5, 1) ? describe('warn', all) : undefined
}

function endpoints({ upstream, failingEndpoints: all }: UpstreamFacts): Finding | undefined {
  if (all.length === 0) return undefined
  const places = all.map(
    ({ line, priority }): string => `${line ? `line ${line} of the policy` : 'unmatched requests'} (${priority})`,
  )
  const [subject, verb] = all.length === 1 ? ['An endpoint', 'fails'] : [`${all.length} endpoints`, 'fail']
  return {
    kind: 'endpoint-failing',
    severity: 'warn',
    title: `${subject} of upstream ${upstream} ${verb} every request`,
    detail: `Failing: ${listed(places, MOST_NAMED)}. The log's "upstream failed" lines give the cause.`,
  }
}

function stalledId({ bottlenecks }: UpstreamFacts): number | undefined {
  return bottlenecks.find(({ state }): boolean => state === 'stalled')?.id
}

/** Some clients always leave, and under overload the lowest classes wait until theirs do. Neither is red. */
function hanging(facts: UpstreamFacts, all: Traffic): Finding | undefined {
  const { upstream, samples } = facts
  /** The traffic that shows it, if more than this share was abandoned. */
  const over = (share: number, priority?: Priority): Traffic | undefined => {
    const judged = priority ? Traffic.enough(samples, priority) : all
    const isOver = judged.share(['abandoned'], ADMITTED, priority) > share
    return isOver && judged.count(['abandoned'], priority) >= FEW ? judged : undefined
  }
  const stalled = stalledId(facts)
  const bad = stalled ? all : (over(0.9) ?? over(0.2, 'critical') ?? over(0.5, 'interactive'))
  const traffic = bad ?? over(0.2)
  if (!traffic) return undefined
  const lost = traffic.byClass(['abandoned'], ADMITTED)
  const stall = stalled ? ` Bottleneck ${stalled} has stalled: none of its calls is answered.` : ''
  return {
    kind: 'hanging',
    requests: traffic.count(['abandoned']),
    severity: bad ? 'bad' : 'warn',
    title:
      traffic.count(FORWARDED) === 0
        ? `Upstream ${upstream} is not answering`
        : `Clients give up waiting for upstream ${upstream}`,
    detail: `Clients leave before an answer comes${lost && `: ${lost}`}.${stall}`,
  }
}

function whatIsFull({ bottlenecks }: UpstreamFacts, recent: Traffic): string {
  if (recent.count(['shed_cap']) > recent.count(['shed_upstream']))
    return 'It is at its cap of open streams or exempt requests'
  const [full, another] = bottlenecks.filter(({ shedding, inFlight }): boolean => shedding.length > 0 && inFlight > 0)
  return full && !another && bottlenecks.length > 1 ? `Only bottleneck ${full.id} is full` : 'It is full'
}

function overload(facts: UpstreamFacts, recent: Traffic): Finding | undefined {
  const { upstream, samples } = facts
  const classes = recent.classesWith(SHED_FOR_UPSTREAM).reverse()
  if (classes.length > 0) {
    const isBad =
      recent.share(SHED_FOR_UPSTREAM, OFFERED, 'critical') > 0.001 ||
      recent.share(SHED_FOR_UPSTREAM, OFFERED, 'interactive') > 0.05
    return {
      kind: 'overload',
      requests: recent.count(SHED_FOR_UPSTREAM),
      severity: isBad ? 'bad' : 'warn',
      title: `Shedding ${listed(classes)} at upstream ${upstream}`,
      detail: `${whatIsFull(facts, recent)}. Shed: ${recent.byClass(SHED_FOR_UPSTREAM, OFFERED)}.`,
    }
  }
  const waiting = samples.slice(-RECENT_SAMPLES).filter(({ queued }): boolean => queued > 0)
  if (waiting.length < RECENT_SAMPLES || stalledId(facts)) return undefined
  const detail = `Waiting for a slot: ${waiting.at(-1)?.queued}. None is being shed.`
  return { kind: 'overload', severity: 'warn', title: `Requests are queueing for upstream ${upstream}`, detail }
}

function shadow({ upstream }: UpstreamFacts, recent: Traffic): Finding | undefined {
  const classes = recent.classesWith(['shadowShed']).reverse()
  if (classes.length === 0) return undefined
  return {
    kind: 'shadow',
    requests: recent.count(['shadowShed']),
    severity: 'warn',
    title: `Would shed ${listed(classes)} at upstream ${upstream}`,
    detail: `It is full, and shedding.shadow lets everything through. Would be shed: ${recent.byClass(['shadowShed'], OFFERED)}.`,
  }
}

/** Refusing some is what limits are for. Refusing most is a flood, or a mistake in the policy. */
function mostlyRefused({ upstream }: UpstreamFacts, recent: Traffic): Finding | undefined {
  const share = recent.share(LIMITED, OFFERED)
  if (share <= 0.5 || recent.count(LIMITED) < 50) return undefined
  const how = recent.count(['denied']) > recent.count(['over_quota']) ? 'denied' : 'over quota'
  return {
    kind: 'mostly-refused',
    requests: recent.count(LIMITED),
    severity: 'warn',
    title: `Limits refuse ${percent(share)} of the requests to upstream ${upstream}`,
    detail: `Most of them are ${how}. Refused: ${recent.byClass(LIMITED, OFFERED)}.`,
  }
}

export function diagnoseUpstream(facts: UpstreamFacts): Finding[] {
  const recent = Traffic.recent(facts.samples)
  const enough = Traffic.enough(facts.samples)
  return [
    replicas(facts),
    failing(facts, enough),
    endpoints(facts),
    hanging(facts, enough),
    overload(facts, recent),
    shadow(facts, recent),
    mostlyRefused(facts, recent),
  ].flatMap((finding): Finding[] => (finding ? [{ ...finding, upstream: facts.upstream }] : []))
}
