import { onTestFinished } from 'vitest'
import { parsePolicy } from '../../src/policy/load.ts'
import { Upstreams } from '../../src/proxy/upstream/upstreams.ts'
import { Shedding } from '../../src/shedding/shedding.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { seededRandom } from '../support/random.ts'

/** The real upstreams and shedding of a policy, on a virtual clock. */
export function upstreamsFor(text) {
  const clock = new VirtualClock()
  const [logs, changes] = [[], []]
  const record = (fields, message) => logs.push({ ...fields, message })
  const onEvent = ({ kind, url, state, reason }) => kind === 'replica' && changes.push(`${url} ${state}: ${reason}`)
  const shedding = new Shedding({ clock, random: seededRandom(1), onEvent })
  const upstreams = new Upstreams({ clock, log: { info: record, warn: record, error: record }, judge: shedding })
  onTestFinished(() => upstreams.close())
  const load = (written) => {
    const policy = parsePolicy(written, 'p.yaml', {})
    upstreams.configure(policy)
    shedding.configure(policy, (upstream) => upstreams.replicasOf(upstream).urls)
  }
  load(text)
  return { clock, logs, changes, shedding, upstreams, load, replicas: () => shedding.status(false)[0].replicas }
}
