// Answers every GET at once. It parses nothing, so that it leaves the machine to the gateway under test.
import { createServer } from 'node:net'
import { announce } from '../harness/processes.ts'

const BODY = JSON.stringify({ id: 42, name: 'Watering can', priceCents: 1299, inStock: true })
const RESPONSE = `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${BODY.length}\r\n\r\n${BODY}`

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
