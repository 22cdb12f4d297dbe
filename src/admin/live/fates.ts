// The browser loads this file too, so it imports nothing.

/** How a request ended, with sheds told apart by what was full. */
export type Fate = (typeof OFFERED)[number]

export const FAILED = ['upstream_error', 'unreachable', 'timeout'] as const
export const FORWARDED = ['served', ...FAILED] as const
export const ADMITTED = [...FORWARDED, 'abandoned'] as const

export const SHED_FOR_UPSTREAM = ['shed_upstream', 'shed_cap'] as const
export const SHED = [...SHED_FOR_UPSTREAM, 'shed_gateway'] as const
export const LIMITED = ['over_quota', 'denied'] as const
export const REFUSED = [...SHED, ...LIMITED, 'store_unavailable'] as const

export const OFFERED = [...ADMITTED, ...REFUSED] as const
