import { parentPort, workerData } from 'node:worker_threads'
import { parseKeyList } from '../../policy/keys/key-list.ts'

const list = parseKeyList(Buffer.concat(workerData.chunks.splice(0)), workerData.env)
const { records, byDigest, byId } = list.keys
parentPort?.postMessage(list, [records.buffer, byDigest.buffer, byId.buffer])
