import type { FastifyInstance } from 'fastify'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import type { PolicyReport } from '../../telemetry/reports.ts'
import type { Tally } from '../../telemetry/tally.ts'

const MAX_ERRORS = 10

/** An error can quote the file, and with it a caller's id, so its text needs the token. */
export function addPolicyRoute(api: FastifyInstance, view: GatewayView, tally: Tally): void {
  api.get('/policy', (): PolicyReport => {
    return { digest: view.policy().digest, errors: tally.lastReloadError?.message.split('\n', MAX_ERRORS) ?? [] }
  })
}
