// The usual ways to limit a Fastify proxy, each set up as its documentation advises.
// This is compiled before it runs, as Spillway is: a TypeScript loader would add to its memory.
import proxy from '@fastify/http-proxy'
import rateLimit from '@fastify/rate-limit'
import Fastify, { type FastifyReply, type FastifyRequest } from 'fastify'
import { Redis } from 'ioredis'
import { RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible'

export interface PeerSettings {
  readonly limiter: 'fastify' | 'pipelined' | 'flexible' | 'bare'
  readonly upstream: string
  readonly redisUrl: string
  readonly callerHeader: string
  readonly perDay: number
}

const DAY_SECONDS = 86_400

const { limiter, upstream, redisUrl, callerHeader, perDay }: PeerSettings = JSON.parse(process.argv[2] as string)
const app = Fastify()
const callerOf = (request: FastifyRequest): string => String(request.headers[callerHeader] ?? request.ip)

async function connect(enableAutoPipelining: boolean): Promise<Redis> {
  const options = { connectTimeout: 500, maxRetriesPerRequest: 1, enableOfflineQueue: false, lazyConnect: true }
  const redis = new Redis(redisUrl, { ...options, enableAutoPipelining })
  await redis.connect()
  return redis
}

function describe(reply: FastifyReply, { remainingPoints, msBeforeNext }: RateLimiterRes): FastifyReply {
  return reply
    .header('x-ratelimit-limit', perDay)
    .header('x-ratelimit-remaining', remainingPoints)
    .header('x-ratelimit-reset', Math.ceil(msBeforeNext / 1000))
}

if (limiter === 'flexible') {
  const counters = new RateLimiterRedis({
    storeClient: await connect(false),
    points: perDay,
    duration: DAY_SECONDS,
    // Like Spillway, it then refuses an exhausted caller without asking Redis.
    inMemoryBlockOnConsumed: perDay,
  })
  app.addHook('onRequest', (request, reply, done): void => {
    const pass = (balance: RateLimiterRes): void => {
      describe(reply, balance)
      done()
    }
    const refuse = (reason: RateLimiterRes | Error): void => {
      if (reason instanceof RateLimiterRes) {
        describe(reply, reason).header('retry-after', Math.ceil(reason.msBeforeNext / 1000))
        reply.code(429).send({ statusCode: 429, error: 'Too Many Requests' })
      } else done(reason)
    }
    counters.consume(callerOf(request)).then(pass, refuse)
  })
} else if (limiter !== 'bare') {
  const redis = await connect(limiter === 'pipelined')
  await app.register(rateLimit, { redis, max: perDay, timeWindow: DAY_SECONDS * 1000, keyGenerator: callerOf })
}

await app.register(proxy, { upstream })
console.log(await app.listen({ host: '127.0.0.1', port: 0 }))
