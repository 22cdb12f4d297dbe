import { type Clues, has } from './clues.ts'
import { givesItems, isPaged } from './workload.ts'

// A class that holds everything protects nothing. So a name must match a whole step of the path, and most names need
// the document's structure to agree: `tokens` may be a model's, and `checkout` may be git's.

const REHEARSAL = /\b(?:tests?|testing|sandbox|simulat\w+|mocks?|fake|demo|dev|staging|dry ?run|debug|preview|admin)\b/
/** In `/export/orders` or `/audit/login`, the last step is only what some other work is about. */
const OTHER_WORK =
  /^(?:search|query|export|import|bulk|batch|report|stat|metric|analytic|track|event|audit|log|setting|config|validate|estimate|calculate|quote|draft|refund|cancel)s?$/
const ONLY_LOOKS = /^(?:list|find|search|query|export|validate|estimate|calculate|preview|simulate)$/

const SIGN_IN = /^(?:user |password )?(?:log ?in|log ?on|sign ?in|authenticate)$/
const CREDENTIAL = /^(?:(?:access |auth |api )?tokens?(?: auth)?|sessions?|auth|jwt|refresh(?: token)?)$/
const AUTH_AREA = /^(?:o?auth\d?|oidc|log ?in)$/
const SECRET_FIELD = /^(?:password|passwd|refresh(?:token)?)$/

const PURCHASE = /^(?:create |place )?(?:payment(?: intent)?|charge|checkout(?: session)?|order|purchase)s?$/
const THING_TO_PAY = /^(?:payment(?: intent)?|charge|checkout|order|cart|basket|authori[sz]ation)s?$/
const PAYMENT_STEP = /^(?:confirm|captures?|authori[sz]e|checkout)$/
const MONEY_FIELD = /amount|currency|price|payment|^(?:(?:sub|grand)?total|quantity|lineitems|sku|cartid|card)$/

export function isSignIn(clues: Clues): boolean {
  const { method, steps, last, body, hasId } = clues
  if (method !== 'POST' || has(clues.stepsWithBase, REHEARSAL)) return false
  if (clues.isTokenUrl) return true
  if (hasId || has(clues.leading, OTHER_WORK)) return false
  if (SIGN_IN.test(last)) return true
  if (!CREDENTIAL.test(last)) return false
  if (body.includes('granttype')) return true
  // Whoever must already show credentials is making a key or a session of another kind.
  return !clues.needsCredentials && (has(body, SECRET_FIELD) || AUTH_AREA.test(steps.at(-2) ?? ''))
}

export function takesMoney(clues: Clues): boolean {
  const { method, steps, last, body, answer, hasId, isItem } = clues
  if (method !== 'POST' || isItem || isPaged(clues) || has(clues.stepsWithBase, REHEARSAL)) return false
  if (has(clues.leading, OTHER_WORK) || ONLY_LOOKS.test(clues.verb)) return false
  if (last === 'pay') return true
  const before = steps.at(-2) ?? ''
  const fields = [...body, ...answer]
  // A list's `total` counts its items.
  const showsMoney = has(givesItems(clues) ? body : fields, MONEY_FIELD)
  if (PAYMENT_STEP.test(last) && THING_TO_PAY.test(before)) return showsMoney || fields.length === 0
  // Such as `/checkout/sessions`, and `/payments.create` in the style of a remote call.
  const name = last === 'create' ? before : last === 'sessions' ? `${before} ${last}` : last
  return PURCHASE.test(name) && (showsMoney || (fields.length === 0 && !hasId))
}
