// A GraphQL server whose resolvers all wait for one pool, as for a database. Arguments: its workers, and the ms of a job.
import { createServer } from 'node:http'
import { buildSchema } from 'graphql'
import { createHandler } from 'graphql-http/lib/use/http'
import { WorkerPool } from '../../src/cli/demo/worker-pool.ts'
import { systemClock } from '../../src/clock.ts'
import { announce } from '../harness/processes.ts'

const pool = new WorkerPool(Number(process.argv[2]), Number(process.argv[3]), systemClock)
const resolve = (): Promise<{ id: string }> => new Promise((done): void => pool.submit((): void => done({ id: '1' })))

const schema = buildSchema(`
  type Result { id: ID! }
  type Query { product(id: ID!): Result!, salesReport(id: ID!): Result! }
  type Mutation { checkout(id: ID!): Result! }
`)
const rootValue = { product: resolve, salesReport: resolve, checkout: resolve }
announce(createServer(createHandler({ schema, rootValue })))
