/** Most important first. The last is shed first. */
export const PRIORITIES = ['critical', 'interactive', 'background', 'bulk'] as const

export type Priority = (typeof PRIORITIES)[number]

/** A class's index in `PRIORITIES`: the higher the rank, the sooner it is shed. */
export const RANK: Readonly<Record<Priority, number>> = { critical: 0, interactive: 1, background: 2, bulk: 3 }
