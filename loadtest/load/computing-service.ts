// A Fastify service whose only bottleneck is its own event loop. Arguments: its guard, and the ms that a call computes.
import underPressure from '@fastify/under-pressure'
import Fastify from 'fastify'
import spillway from '../../src/index.ts'
import { CLASS_POLICY } from './overload.ts'

/** As in the example of its documentation, less the bounds on memory. */
const PRESSURE = { maxEventLoopDelay: 1000, maxEventLoopUtilization: 0.98 }

const [guard, workMs] = process.argv.slice(2)
const app = Fastify()
if (guard === 'spillway') await app.register(spillway, { policy: CLASS_POLICY })
if (guard === 'under-pressure') await app.register(underPressure, PRESSURE)

app.get('/:group', async (): Promise<string> => {
  for (const endMs = performance.now() + Number(workMs); performance.now() < endMs; );
  return 'ok'
})
console.log(await app.listen({ host: '127.0.0.1', port: 0 }))
