// A gRPC service whose messages are plain text, so that it needs no .proto file.
import { promisify } from 'node:util'
import {
  type ChannelOptions,
  credentials,
  type MethodDefinition,
  makeGenericClientConstructor,
  Server,
  ServerCredentials,
  type UntypedServiceImplementation,
} from '@grpc/grpc-js'

function method(name: string, requestStream: boolean, responseStream: boolean): MethodDefinition<string, string> {
  const write = (text: string): Buffer => Buffer.from(text)
  const codec = {
    requestSerialize: write,
    responseSerialize: write,
    requestDeserialize: String,
    responseDeserialize: String,
  }
  return { path: `/shop.Shop/${name}`, requestStream, responseStream, ...codec }
}

export const SHOP = {
  get: method('Get', false, false),
  pay: method('Pay', false, false),
  watch: method('Watch', false, true),
  upload: method('Upload', true, false),
  chat: method('Chat', true, true),
}

export async function serveShop(
  handlers: UntypedServiceImplementation,
  port = 0,
): Promise<{ server: Server; url: string }> {
  const server = new Server()
  server.addService(SHOP, handlers)
  const bound = await promisify(server.bindAsync.bind(server))(`127.0.0.1:${port}`, ServerCredentials.createInsecure())
  return { server, url: `http://127.0.0.1:${bound}` }
}

const ShopClient = makeGenericClientConstructor(SHOP, 'shop.Shop')

export function shopClient(url: string, options: ChannelOptions = {}): InstanceType<typeof ShopClient> {
  const direct = { 'grpc.enable_http_proxy': 0, 'grpc.use_local_subchannel_pool': 1 }
  return new ShopClient(new URL(url).host, credentials.createInsecure(), { ...direct, ...options })
}
