// Ends a retired session's last call inside a stream's `close` event, while a reset of another stream is still unread.
import { once } from 'node:events'
import { connect, constants, createServer } from 'node:http2'
import { Worker } from 'node:worker_threads'
import { Http2Session } from '../../dist/proxy/upstream/http2-sessions.js'

// The loop blocks this thread and fills memory outside the heap, so only another thread can bound it.
const guard = `setInterval(() => process.memoryUsage.rss() > 300e6 && process.kill(process.pid, 'SIGKILL'), 10)`
await once(new Worker(guard, { eval: true }), 'online')

const server = createServer().on('sessionError', () => {})
server.on('stream', (stream) => stream.on('error', () => {}).close(constants.NGHTTP2_REFUSED_STREAM))
await once(server.listen(0, '127.0.0.1'), 'listening')
const client = connect(`http://127.0.0.1:${server.address().port}`)
await once(client, 'remoteSettings')

const session = Object.assign(new Http2Session(), { client, calls: 1, retired: true })
const [last] = [1, 2].map(() => client.request({ ':method': 'POST' }).on('error', () => {}))
last.resume().on('close', () => session.release(true))
await once(client, 'close')
process.exit(0)
