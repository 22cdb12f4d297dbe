import type { FastifyRequest } from 'fastify'

/** Stands for an empty parameter, since the policy skips empty segments. */
const BLANK = '%20'

/** The target of a request to an own route, spelt so that the policy reads it as Fastify's router did. */
export function routedTarget(request: FastifyRequest, written: string): string {
  let target = written
  if (target.includes(';')) {
    const { routerOptions, useSemicolonDelimiter } = request.server.initialConfig
    const byRouter = (routerOptions as { useSemicolonDelimiter?: boolean } | undefined)?.useSemicolonDelimiter
    if (byRouter || useSemicolonDelimiter) target = target.replace(/^([^?;]*);/, '$1?')
  }
  if (!Object.values(request.params ?? {}).includes('')) return target
  const route = request.routeOptions.url?.split('/') ?? []
  const fill = (segment: string, index: number): string => segment || (route[index]?.startsWith(':') ? BLANK : '')
  return target.replace(/^[^?]*/, (path): string => path.split('/').map(fill).join('/'))
}
