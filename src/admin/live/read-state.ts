import type { Clock } from '../../clock.ts'
import { PRIORITIES } from '../../policy/priority.ts'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import type { GatewayPresence, UpstreamReport } from '../../telemetry/reports.ts'
import { describeUpstream } from '../../telemetry/shedding-report.ts'
import { fleetIncidents } from '../health/fleet-incidents.ts'
import type { Monitor } from '../health/monitor.ts'
import { RECENT_SAMPLES } from '../health/traffic.ts'
import type { DashboardFleet } from './dashboard-fleet.ts'
import type { DashboardState, Sample } from './dashboard-state.ts'
import type { DemoControls } from './demo-controls.ts'

export interface Sources {
  readonly view: GatewayView
  readonly fleet: DashboardFleet
  readonly monitor: Monitor
  readonly clock: Clock
  readonly apiEnabled: boolean
  readonly demo: DemoControls | undefined
}

export interface StateQuery {
  /** The one whose samples the page has, up to `afterUnixMs`. */
  readonly upstream: string
  readonly afterUnixMs: number
  /** Whether the reader chose it. If not, the charts move to the upstream that is worst off. */
  readonly picked: boolean
}

function hasRequests({ classes, inFlight }: Sample): boolean {
  return inFlight > 0 || classes.some(({ counts }): boolean => Object.keys(counts).length > 0)
}

/** A gateway with plugins has routes of its own, which mostly get no requests and then take no room. */
function shownUpstreams({ view, monitor }: Sources): UpstreamReport[] {
  const all = view.shedding(false)
  const self = view.policy().self.name
  return all
    .filter(
      ({ upstream }): boolean =>
        upstream !== self || all.length === 1 || monitor.history.latest(self).some(hasRequests),
    )
    .map(describeUpstream)
}

export async function readState(sources: Sources, query: StateQuery): Promise<DashboardState> {
  const { view, monitor, clock, apiEnabled, demo } = sources
  const fleet = await sources.fleet.gateways()
  const incidents = fleetIncidents(fleet, monitor.log.incidents())
  const upstreams = shownUpstreams(sources)
  const names = upstreams.map(({ upstream }): string => upstream)
  const busy = names.filter((name): boolean => monitor.history.latest(name, RECENT_SAMPLES).some(hasRequests))
  const troubled = incidents.flatMap(({ upstream, untilUnixMs }): string | [] => (!untilUnixMs && upstream) || [])
  const choices = [...(query.picked ? [query.upstream] : []), ...troubled, query.upstream, ...busy, ...names]
  const upstream = choices.find((name): boolean => names.includes(name)) ?? ''
  const afterUnixMs = upstream === query.upstream ? query.afterUnixMs : 0
  const redis = view.redis()
  return {
    unixMs: clock.unixMs(),
    priorities: PRIORITIES,
    incidents,
    milestones: monitor.milestones.all,
    upstreams,
    hasTraffic: busy.length > 0,
    upstream,
    samples: monitor.history.latest(upstream).filter(({ unixMs }): boolean => unixMs > afterUnixMs),
    redis: !redis ? 'none' : redis.available ? 'available' : 'fallback',
    // The merged list has their incidents. The empty list that stays tells this release from an older one.
    fleet: {
      ...fleet,
      gateways: fleet.gateways.map((each): GatewayPresence => ({ ...each, incidents: each.incidents && [] })),
    },
    apiEnabled,
    demo: demo ? { settings: demo.settings(), max: demo.max, rpsPerWorker: demo.rpsPerWorker } : null,
  }
}
