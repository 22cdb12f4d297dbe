import autocannon from 'autocannon'
import { curves } from '../charts/panels.ts'
import { figure, percent, table } from '../harness/output.ts'
import { startScript } from '../harness/processes.ts'
import { keepAliveClient } from '../load/clients.ts'
import { offer } from '../load/offer.ts'
import { CLASS_STREAMS } from '../load/overload.ts'
import { classAreas, goodput, OVER_TIME, offeredLine } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const SERVICE = 'loadtest/load/computing-service.ts'
const WORK_MS = 5
const OVERLOAD = 2.5
const TIMEOUT_SECONDS = 1
const GUARDS = { none: 'No guard', 'under-pressure': '@fastify/under-pressure', spillway: 'Spillway' }

/** What the unguarded service delivers to clients that wait their turn. */
async function measureCapacity(): Promise<number> {
  const service = await startScript(SERVICE, 'none', String(WORK_MS))
  const { '2xx': served, duration } = await autocannon({
    url: `${service.announced}/critical`,
    connections: 8,
    duration: 3,
  })
  await service.stop()
  return served / duration
}

export const inService: Experiment = {
  about: 'a Fastify service that computes, with the plugin and with @fastify/under-pressure',

  async run(seconds = 25): Promise<Findings> {
    const capacityRps = await measureCapacity()
    const calm = Math.ceil(seconds / 5)
    const phases = [
      { seconds: calm, rps: capacityRps / 2 },
      { seconds: seconds - calm, rps: capacityRps * OVERLOAD },
    ]
    const rows: string[][] = []
    const panels: ReturnType<typeof curves>[] = []
    for (const [guard, title] of Object.entries(GUARDS)) {
      const service = await startScript(SERVICE, guard, String(WORK_MS))
      const client = keepAliveClient(service.announced, TIMEOUT_SECONDS)
      const tally = await offer(title, { phases, streams: CLASS_STREAMS }, client.send)
      await Promise.all([client.close(), service.stop()])

      const critical = tally.summary([calm, seconds], 'critical')
      const all = tally.summary([calm, seconds])
      const served = [tally.summary([0, calm]).shares.served, critical.shares.served, all.goodputRps / capacityRps]
      rows.push([title, figure(all.offeredRps), ...served.map(percent), figure(critical.p99Ms)])
      const series = [offeredLine(tally, seconds), ...classAreas(tally, seconds, goodput)]
      panels.push(curves({ title, ...OVER_TIME, yMax: 600, level: { value: capacityRps, name: 'capacity' }, series }))
    }
    const head = [
      'Guard',
      'Offered/s',
      'Served at half load',
      'Critical served',
      'Goodput of capacity',
      'Critical p99 ms',
    ]
    return {
      table: `${table(head, rows)}\n\nIts measured capacity was ${figure(capacityRps)} a second.`,
      chart: {
        title: 'Inside a service, where the event loop is the bottleneck',
        subtitle: `Each call computes for ${WORK_MS} ms. The load steps from half of capacity to ${OVERLOAD} times it.`,
        panels,
      },
    }
  },
}
