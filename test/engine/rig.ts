import { Admission } from '../../src/engine/admission.ts'
import { AdmissionController } from '../../src/engine/admission-controller.ts'
import { Classifier } from '../../src/engine/classify/classify.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { Shedding } from '../../src/shedding/shedding.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { seededRandom } from '../support/random.ts'

const log = { info() {}, warn() {}, error() {} }

/** With `distant`, the store answers with a promise, as Redis does. */
export function controllerWith(rules, { distant = false, timeout = '30s', concurrency = 2 } = {}) {
  const policy = parsePolicy(
    `upstream: { url: "http://127.0.0.1:1", concurrency: ${concurrency}, timeout: ${timeout} }\n${rules}`,
    'policy.yaml',
    {},
  )
  const tools = { clock: new VirtualClock(), random: seededRandom(1), log }
  const [shedding, memory] = [new Shedding(tools), new MemoryStore(tools.clock)]
  shedding.configure(policy)
  tools.clock.advance(100)
  const asked = { count: 0 }
  const charge = (charges) => {
    asked.count++
    return distant ? Promise.resolve(memory.charge(charges)) : memory.charge(charges)
  }
  const controller = new AdmissionController(shedding, { charge }, tools)
  const classifier = new Classifier(policy, tools)

  function arrive(target = '/', admitted = () => {}, peer = '192.0.2.1', hasBody = false) {
    const heard = []
    const request = classifier.classify({ method: 'GET', target, headers: {}, peer, hasBody })
    const admission = new Admission(controller, request, {
      charged: () => (request.unread && !heard.includes('read') ? heard.push('read') : admission.takeSlot()),
      admitted: () => admitted(heard.push('admitted')),
      refused: (refusal) => heard.push(Object.assign(admission, { refusal }).refusal.reason),
      wouldRefuse: ({ reason, limits }) => heard.push(`would ${reason} ${limits}`),
      crashed: (error) => heard.push(error.message),
    })
    admission.begin()
    return Object.assign(admission, { heard, request })
  }
  const counter = async (limit) => (await memory.inspect('ip:192.0.2.1')).find((each) => each.limit === limit)
  return { arrive, asked, counter, controller, clock: tools.clock, load: () => shedding.loads()[0] }
}
