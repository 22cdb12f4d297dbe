import type { Address } from '../proxy/listener/listener.ts'

export const ADDRESS_FORM =
  'Write HOST:PORT with a port up to 65535, as in 127.0.0.1:8080, [::1]:80, or :80 for every address.'

export function parseAddress(text: string): Address | undefined {
  const [, bracketed, plain, port] = /^(?:\[([^\]\s]+)\]|([^:/\s]*)):(\d{1,5})$/.exec(text.trim()) ?? []
  const host = bracketed ?? plain
  return host === undefined || Number(port) > 65535 ? undefined : { host, port: Number(port) }
}
