// Stories of one bottleneck, in which the load or the speed of the service changes.
import { goodput, harmAtMost, served, shedAtMost } from '../checks.ts'
import { bulk, critical, pauses, strangers, users } from '../scenarios/parts.ts'
import type { Story, Telling } from './stage.ts'

export const LOAD_STORIES: Record<string, Story> = {
  calm: {
    beats: 200,
    tell: (stage): Telling => ({
      traffic: stage.load(0.65),
      checks: [shedAtMost(stage.span(0), {}, 0.2), harmAtMost(stage.span(0), users, 1)],
    }),
  },
  'calm pulses': {
    beats: 200,
    tell: (stage): Telling => ({
      traffic: stage.load(0.7, { shape: { kind: 'pulse', low: 0.05, seconds: stage.at(20) } }),
      checks: [shedAtMost(stage.span(0), {}, 0.2), harmAtMost(stage.span(0), users, 1)],
    }),
  },
  'slower with room to spare': {
    beats: 500,
    patience: 4,
    tell: (stage): Telling => ({
      traffic: stage.load(0.15),
      serviceEvents: [stage.change(100, { slowBy: 4 })],
      checks: [
        shedAtMost(stage.span(0), critical, 0.5),
        shedAtMost(stage.span(300), {}, 0.5),
        harmAtMost(stage.span(0), users, 1),
      ],
    }),
  },
  pauses: {
    beats: 300,
    minBeatMs: 100,
    needs: { discipline: 'oldest-first' },
    tell: (stage): Telling => ({
      traffic: stage.load(0.25),
      serviceEvents: pauses(
        [stage.at(60), stage.at(140), stage.at(220)],
        Math.min(stage.at(10), stage.timeoutMs / 3000),
      ),
      checks: [harmAtMost(stage.span(0), users, 0.5)],
    }),
  },
  'a burst that drains': {
    beats: 200,
    needs: { mixed: false },
    tell: (stage): Telling => {
      // Twenty beats of work, with 80% of the service free for it.
      const burst = Math.round(stage.at(20) * stage.capacityRps)
      const job = { ...bulk, burst, group: 'job', callers: 1, timeoutMs: 1000 * stage.at(60) + stage.timeoutMs }
      return {
        traffic: [...stage.load(0.2), { ...job, from: stage.at(50) }, { ...job, from: stage.at(130) }],
        checks: [served(stage.span(0), critical, 99), served(stage.span(0), { group: 'job' }, 99)],
      }
    },
  },
  step: {
    beats: 300,
    tell: (stage): Telling => ({
      traffic: [...stage.load(0.5), ...stage.load(1.5, { from: stage.at(50) })],
      checks: stage.holds(100),
    }),
  },
  'first surge': {
    beats: 120,
    tell: (stage): Telling => ({
      traffic: [
        ...stage.loadOf('critical', 0.3),
        ...stage.loadOf('background', 10, { ...strangers, from: stage.at(60) }),
      ],
      checks: [
        shedAtMost(stage.span(0), critical, 0),
        served(stage.span(60), critical, 99),
        goodput(stage.span(70), stage.capacityRps, 85, users),
      ],
    }),
  },
  'overloaded from the start': {
    beats: 300,
    tell: (stage): Telling => ({ traffic: stage.load(2.5), checks: stage.holds(100) }),
  },
  creep: {
    beats: 500,
    tell: (stage): Telling => ({
      traffic: [
        ...stage.load(1.6, { shape: { kind: 'ramp', low: 0.35 }, to: stage.at(500) }),
        ...stage.load(1.6, { from: stage.at(500) }),
      ],
      checks: stage.holds(350),
    }),
  },
  pulses: {
    beats: 400,
    tell: (stage): Telling => ({
      traffic: stage.load(2, { shape: { kind: 'pulse', low: 0.25, seconds: stage.at(40) } }),
      checks: [served(stage.span(100), critical, 98.5)],
    }),
  },
  'slower under overload': {
    beats: 600,
    patience: 2,
    tell: (stage): Telling => ({
      traffic: stage.load(1.2),
      serviceEvents: [stage.change(150, { slowBy: 2 })],
      checks: stage.holds(350, 2),
    }),
  },
  'several times slower under overload': {
    beats: 800,
    patience: 4,
    // Critical calls then need 48% of what is left.
    tell: (stage): Telling => ({
      traffic: stage.load(1.2),
      serviceEvents: [stage.change(150, { slowBy: 4 })],
      checks: [served(stage.span(150, 400), critical, 98.5), ...stage.holds(400, 4)],
    }),
  },
  'faster under overload': {
    beats: 300,
    tell: (stage): Telling => ({
      traffic: stage.load(3),
      serviceEvents: [stage.change(120, { slowBy: 0.5 })],
      checks: stage.holds(200, 0.5),
    }),
  },
  'critical over capacity': {
    beats: 300,
    tell: (stage): Telling => ({
      traffic: [...stage.load(0.5), ...stage.loadOf('critical', 1.5, { from: stage.at(50) })],
      checks: [goodput(stage.span(100), stage.capacityRps, 85, users), served(stage.span(100), bulk, 0, 10)],
    }),
  },
  'outside load': {
    beats: 300,
    // Outside clients take the replicas in turn, which would overload a small one.
    needs: { unequal: false },
    tell: (stage): Telling => ({
      traffic: [
        ...stage.load(0.25),
        ...stage.load(1, { from: stage.at(50) }),
        ...stage.loadOf('interactive', 0.35, { direct: true }),
      ],
      checks: stage.holds(100),
    }),
  },
  'one caller floods': {
    beats: 300,
    tell: (stage): Telling => ({
      traffic: [
        ...stage.loadOf('interactive', 0.5),
        ...stage.loadOf('interactive', 2, { from: stage.at(50), callers: 1, group: 'flood', gateway: 0 }),
      ],
      checks: [
        served(stage.span(100), users, 98),
        goodput(stage.span(100), 0.5 * stage.capacityRps, 75, { group: 'flood' }),
      ],
    }),
  },
  visits: {
    beats: 400,
    needs: { mixed: false },
    tell: (stage): Telling => {
      const visit = { ...strangers, steps: 5, thinkMs: Math.min(1000, 1000 * stage.at(3)) }
      return {
        traffic: [
          ...stage.loadOf('interactive', 0.1, visit),
          ...stage.loadOf('interactive', 0.3, { ...visit, from: stage.at(50) }),
        ],
        checks: [goodput(stage.span(150), stage.capacityRps / visit.steps, 80, users)],
      }
    },
  },
}
