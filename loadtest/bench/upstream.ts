// Answers every GET at once. It parses nothing, so that it leaves the machine to the gateway under test.
import { createServer } from 'node:net'
import { announce } from '../harness/processes.ts'
import { ANSWER } from './workload.ts'

const RESPONSE = `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${ANSWER.length}\r\n\r\n${ANSWER}`

const server = createServer({ noDelay: true }, (socket): void => {
  let unfinished = ''
  socket.on('error', (): void => {})
  socket.on('data', (chunk): void => {
    const heads = (unfinished + chunk.toString('latin1')).split('\r\n\r\n')
    unfinished = heads.pop() as string
    if (heads.length > 0) socket.write(RESPONSE.repeat(heads.length), 'latin1')
  })
})
announce(server)
