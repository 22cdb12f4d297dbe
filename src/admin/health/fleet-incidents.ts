import type { FleetReport, GatewayPresence, Incident, SilentGateway } from '../../telemetry/reports.ts'
import type { FleetIncident } from '../live/dashboard-state.ts'
import { notReady, reloadFailed } from './diagnose.ts'
import { type Finding, isSameTrouble, listed, worstFirst } from './finding.ts'

const MAX_ENDED = 50
const NAMED_GATEWAYS = 3

/** What can be told of a gateway whose release reports no incidents. */
function inferred({ ready, lastReloadSucceeded, policyDigest }: GatewayPresence): Finding[] {
  return [...(lastReloadSucceeded ? [] : [reloadFailed(policyDigest)]), ...(ready ? [] : [notReady()])]
}

function ofWholeFleet(gateways: readonly GatewayPresence[]): Finding[] {
  const findings: Finding[] = []
  if (!gateways.some(({ ready }): boolean => ready)) {
    findings.push({ kind: 'no-gateway', severity: 'bad', title: 'No gateway is ready for traffic' })
  }
  const policies = new Set(gateways.map(({ policyDigest }): string => policyDigest)).size
  if (policies > 1) {
    const title = `The gateways run ${policies} different policies`
    findings.push({ kind: 'policies-differ', severity: 'warn', title, detail: 'That is usual only during a rollout.' })
  }
  return findings
}

function ofSilent(silent: readonly SilentGateway[]): FleetIncident[] {
  if (!silent[0]) return []
  const names = silent.map(({ host, id }): string => `${host} (${id})`)
  const [title, subject] =
    silent.length === 1
      ? [`Gateway ${names[0]} has stopped reporting`, 'It has']
      : [`${silent.length} gateways have stopped reporting`, `${listed(names, NAMED_GATEWAYS)} have`]
  const detail = `${subject} crashed, been killed or lost Redis. A gateway without Redis counts quotas alone.`
  const sinceUnixMs = silent[0].lastSeenUnixMs
  return [{ kind: 'gateway-silent', severity: 'warn', title, detail, sinceUnixMs, gateways: [] }]
}

function isSameIncident(a: FleetIncident, b: FleetIncident): boolean {
  if (!isSameTrouble(a, b) || a.replicas !== b.replicas) return false
  if (a.untilUnixMs === undefined || b.untilUnixMs === undefined) return a.untilUnixMs === b.untilUnixMs
  return (a.sinceUnixMs ?? 0) <= b.untilUnixMs && (b.sinceUnixMs ?? 0) <= a.untilUnixMs
}

function join(worse: FleetIncident, other: FleetIncident): FleetIncident {
  const starts = [worse.sinceUnixMs ?? [], other.sinceUnixMs ?? []].flat()
  // Other gateways share no detail of an incident that has ended, so this one's account is the fuller.
  const isFuller = worse.detail === undefined && other.detail !== undefined && other.severity === worse.severity
  return {
    ...(isFuller ? other : worse),
    sinceUnixMs: starts.length > 0 ? Math.min(...starts) : undefined,
    untilUnixMs: worse.untilUnixMs && Math.max(worse.untilUnixMs, other.untilUnixMs ?? 0),
    gateways: [...new Set([...worse.gateways, ...other.gateways])],
  }
}

/** Lists once what several gateways report. The first gateway is this one, and `own` is all that it knows. */
export function fleetIncidents({ gateways, silent }: FleetReport, own: readonly Incident[]): FleetIncident[] {
  const reported = gateways.flatMap((gateway, index): FleetIncident[] =>
    (index === 0 ? own : (gateway.incidents ?? inferred(gateway))).map(
      (incident): FleetIncident => ({ ...incident, gateways: [gateway.id] }),
    ),
  )
  reported.push(...ofWholeFleet(gateways).map((finding): FleetIncident => ({ ...finding, gateways: [] })))
  reported.push(...ofSilent(silent))

  const merged: FleetIncident[] = []
  for (const incident of reported.sort(worstFirst)) {
    const known = merged.find((each): boolean => isSameIncident(each, incident))
    if (known) Object.assign(known, join(known, incident))
    else merged.push(incident)
  }
  const ended = merged.filter(({ untilUnixMs }): boolean => untilUnixMs !== undefined)
  ended.sort((a, b): number => (b.untilUnixMs ?? 0) - (a.untilUnixMs ?? 0))
  return [...merged.filter(({ untilUnixMs }): boolean => untilUnixMs === undefined), ...ended.slice(0, MAX_ENDED)]
}
