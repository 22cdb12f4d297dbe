import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { extname } from 'node:path'
import type { FastifyInstance, FastifyReply } from 'fastify'
import type { DashboardState } from './dashboard-state.ts'
import { readState, type Sources, type StateQuery } from './read-state.ts'

/** The browser needs compiled code, so this names dist/ whether the gateway runs from there or from src/. */
const BUILT = new URL('../../../dist/admin/dashboard/', import.meta.url)

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
}

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
}

const STATE_QUERY = {
  type: 'object',
  properties: {
    upstream: { type: 'string', default: '' },
    picked: { type: 'boolean', default: false },
    afterUnixMs: { type: 'number', default: 0 },
  },
}

async function sendFile(reply: FastifyReply, file: URL | string): Promise<FastifyReply> {
  const content = await readFile(file).catch((): undefined => undefined)
  if (!content) return reply.code(404).send('The dashboard has no such file.\n')
  return reply.headers({ ...HEADERS, 'content-type': MEDIA_TYPES[extname(file.toString())] }).send(content)
}

export function addDashboardRoutes(server: FastifyInstance, sources: Sources): void {
  const { resolve } = createRequire(import.meta.url)
  const files = {
    '/': new URL('index.html', BUILT),
    '/live/fates.js': new URL('../live/fates.js', BUILT),
    '/live/refusal-text.js': new URL('../live/refusal-text.js', BUILT),
    '/dashboard/uplot.js': resolve('uplot/dist/uPlot.iife.min.js'),
    '/dashboard/uplot.css': resolve('uplot/dist/uPlot.min.css'),
  }
  for (const [path, file] of Object.entries(files)) {
    server.get(path, (_request, reply): Promise<FastifyReply> => sendFile(reply, file))
  }
  server.get<{ Params: { name: string } }>(
    '/dashboard/:name(^[a-z-]+\\.(?:js|css|svg)$)',
    (request, reply): Promise<FastifyReply> => sendFile(reply, new URL(request.params.name, BUILT)),
  )
  server.get<{ Querystring: StateQuery }>(
    '/dashboard/state',
    { schema: { querystring: STATE_QUERY } },
    ({ query }, reply): Promise<DashboardState> => {
      reply.headers(HEADERS)
      return readState(sources, query)
    },
  )
}
