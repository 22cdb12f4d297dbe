import type { FastifyInstance } from 'fastify'
import type { DemoControls, DemoSettings } from './demo-controls.ts'

export function addDemoRoutes(api: FastifyInstance, demo: DemoControls): void {
  const body = {
    type: 'object',
    properties: {
      loadRps: { type: 'integer', minimum: 0, maximum: demo.max.loadRps },
      workers: { type: 'integer', minimum: 1, maximum: demo.max.workers },
      breaksReplica: { type: 'boolean' },
      floodsSearch: { type: 'boolean' },
    },
  }
  api.patch<{ Body: Partial<DemoSettings> }>('/demo', { schema: { body } }, (request): DemoSettings => {
    demo.apply({ ...demo.settings(), ...request.body })
    return demo.settings()
  })
}
