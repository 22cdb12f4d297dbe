// The service of service.ts, as gRPC: a unary method for each class. Arguments: its workers, and the ms that a call takes.
import { type handleUnaryCall, Server, ServerCredentials } from '@grpc/grpc-js'
import { WorkerPool } from '../../src/cli/demo/worker-pool.ts'
import { systemClock } from '../../src/clock.ts'
import { PRIORITIES } from '../../src/policy/priority.ts'

const pool = new WorkerPool(Number(process.argv[2]), Number(process.argv[3]), systemClock)
const work: handleUnaryCall<string, string> = (_call, done): void => pool.submit((): void => done(null, 'ok'))

const server = new Server()
for (const name of PRIORITIES) server.register(`/shop.Shop/${name}`, work, Buffer.from, String, 'unary')
server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (error, port): void => {
  if (error) throw error
  console.log(`http://127.0.0.1:${port}`)
})
