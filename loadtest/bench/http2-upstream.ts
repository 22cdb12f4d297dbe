// The answer of upstream.ts, over HTTP/2.
import { createServer } from 'node:http2'
import { announce } from '../harness/processes.ts'
import { ANSWER } from './workload.ts'

const HEAD = { 'content-type': 'application/json', 'content-length': ANSWER.length }

const server = createServer().on('stream', (stream): void => {
  stream.on('error', (): void => {}).respond(HEAD)
  stream.end(ANSWER)
})
announce(server)
