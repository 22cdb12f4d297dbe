import { byId, show } from './elements.ts'

const STORAGE_KEY = 'spillway-token'

const form = byId<HTMLFormElement>('unlock')
/** Where the token that the gateway last turned down came from. */
let rejected: 'link' | 'form' | undefined
let source: 'link' | 'form' = 'form'
let gateway = { apiEnabled: true, isDemo: false }

function keep(token: string, from: typeof source): void {
  sessionStorage.setItem(STORAGE_KEY, token.trim())
  source = from
  rejected = undefined
}

/** Takes the token from a link such as the demo prints. A fragment is never sent to a server. */
function takeFromLink(): void {
  const [, written] = /^#token=(.*)/s.exec(location.hash) ?? []
  if (written === undefined) return
  history.replaceState(null, '', location.pathname)
  // Not URLSearchParams, which reads the `+` of a base64 token as a space.
  try {
    keep(decodeURIComponent(written), 'link')
  } catch {
    keep(written, 'link')
  }
}

export function watchToken(changed: () => void): void {
  takeFromLink()
  addEventListener('hashchange', (): void => {
    takeFromLink()
    changed()
  })
  form.addEventListener('submit', (event): void => {
    event.preventDefault()
    keep(byId<HTMLInputElement>('token').value, 'form')
    form.reset()
    changed()
  })
}

export function hasToken(): boolean {
  return gateway.apiEnabled && sessionStorage.getItem(STORAGE_KEY) !== null
}

function rejection(): string {
  if (!rejected) return ''
  const which = rejected === 'link' ? 'The token in the link' : 'That token'
  return gateway.isDemo
    ? `${which} is not this demo's. Each run prints a new link.`
    : `${which} is not this gateway's SPILLWAY_ADMIN_TOKEN.`
}

/** Says why something is locked and how to unlock it. `purpose` follows "to", as in `see callers`. */
export function whyLocked(purpose: string): string {
  if (!gateway.apiEnabled) return `To ${purpose}, start the gateway with SPILLWAY_ADMIN_TOKEN set.`
  const remedy = gateway.isDemo
    ? 'open the whole link that the demo printed, #token included'
    : 'enter the admin token at the top of the page'
  return `${rejection()} To ${purpose}, ${remedy}.`.trim()
}

export function showTokenForm(facts: typeof gateway): void {
  gateway = facts
  form.hidden = !gateway.apiEnabled || hasToken()
  show(byId('token-error'), rejection())
}

/** Rejects with a sentence for the reader. Forgets the token if the gateway turns it down. */
export async function callApi<Answer>(path: string, method = 'GET', body?: object): Promise<Answer> {
  const token = sessionStorage.getItem(STORAGE_KEY) ?? ''
  // A header cannot carry every character. What is replaced here could not have matched.
  const authorization = `Bearer ${token.replace(/[^ -~]/g, '?')}`
  const response = await fetch(`api/${path}`, {
    method,
    headers: { authorization, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  }).catch((): never => {
    throw new Error('The gateway did not answer.')
  })
  if (response.status === 401 && token === sessionStorage.getItem(STORAGE_KEY)) {
    sessionStorage.removeItem(STORAGE_KEY)
    rejected = source
  }
  const answer = await response.json()
  if (!response.ok) throw new Error(answer.detail ?? answer.message)
  return answer
}
