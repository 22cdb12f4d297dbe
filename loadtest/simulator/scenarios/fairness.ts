import { type Checked, goodput, latencyMs, lockoutSeconds, served } from '../checks.ts'
import { interactive, small, strangers, users } from './parts.ts'

const regulars = { ...interactive, rps: 100 }
const flood = { ...interactive, rps: 600, from: 5, group: 'flood', callers: 1 }
const visit = { ...interactive, ...strangers, steps: 5 }
/** `small` can finish 40 of these visits a second. */
const visitors = [
  { ...visit, rps: 20, to: 5 },
  { ...visit, rps: 80, from: 5 },
]

export const FAIRNESS: Record<string, Checked> = {
  'flooding-caller': {
    about: 'one caller floods a class',
    seconds: 30,
    service: small,
    traffic: [regulars, flood],
    checks: [served([5, 30], users, 99), goodput([5, 30], 200, 95)],
  },
  'costly-caller': {
    about: 'one caller sends few requests, but costly ones',
    seconds: 30,
    timeoutMs: 3000,
    service: { workers: 10, serviceMs: { item: 50, search: 500 } },
    traffic: [
      { ...regulars, callers: 2 },
      { ...flood, rps: 30, route: 'search' },
    ],
    checks: [served([10, 30], users, 99), served([10, 30], { group: 'flood' }, 20, 50)],
  },
  'disconnecting-caller': {
    about: 'one caller sends and disconnects',
    seconds: 30,
    service: small,
    traffic: [regulars, { ...flood, timeoutMs: 5 }],
    checks: [served([7, 30], users, 99.5), latencyMs([10, 30], users, 90, 200), latencyMs([10, 30], users, 99, 300)],
  },
  'flood-elsewhere': {
    about: 'the flood comes through another gateway',
    seconds: 30,
    gateways: 2,
    service: small,
    traffic: [
      { ...regulars, rps: 80, gateway: 0 },
      { ...flood, gateway: 1 },
    ],
    checks: [served([7, 30], users, 99), goodput([7, 30], 200, 93)],
  },
  'flood-in-fleet': {
    about: 'three gateways carry a flooding caller, most other callers and a few more, one each',
    seconds: 35,
    gateways: 3,
    service: { workers: 20, serviceMs: { item: 100 } },
    traffic: [
      { ...flood, rps: 500, gateway: 0 },
      { ...regulars, rps: 140, gateway: 1 },
      { ...regulars, rps: 10, gateway: 2, group: 'few', callers: 5 },
    ],
    checks: [served([8, 35], users, 99), goodput([8, 35], 200, 93)],
  },
  visits: {
    about: 'twice capacity in visits of five calls, which count only if they finish',
    seconds: 40,
    service: small,
    traffic: visitors,
    checks: [goodput([10, 38], 40, 85)],
  },
  'visits-in-fleet': {
    about: 'the calls of each visit land on any of three gateways, at twice capacity',
    seconds: 40,
    gateways: 3,
    service: small,
    traffic: visitors,
    checks: [goodput([10, 38], 40, 85)],
  },
  'visits-and-flood': {
    about: 'one caller floods the class in which others make visits of five calls',
    seconds: 30,
    service: small,
    traffic: [{ ...visit, rps: 20 }, flood],
    checks: [served([7, 28], users, 99), served([7, 28], { group: 'flood' }, 12)],
  },
  'no-lockout': {
    about: 'the same 400 callers ask for twice capacity for three minutes',
    seconds: 180,
    service: small,
    traffic: [
      { ...regulars, to: 5 },
      { ...regulars, rps: 400, callers: 400, from: 5 },
    ],
    checks: [lockoutSeconds([5, 180], users, 60), goodput([10, 180], 200, 93)],
  },
}
