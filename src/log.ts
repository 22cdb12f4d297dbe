/** The part of a pino logger that Spillway uses. Callers' text goes in `fields`, never in `message`. */
export interface Log {
  info(fields: object, message: string): void
  warn(fields: object, message: string): void
  error(fields: object, message: string): void
}
