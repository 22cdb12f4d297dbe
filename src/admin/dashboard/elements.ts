export type Content = Node | string

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind
}

/** Strings become text nodes, so nothing that a caller wrote is ever read as markup. */
export function element(tag: string, className: string, ...children: Content[]): HTMLElement {
  const created = document.createElement(tag)
  if (className) created.className = className
  created.append(...children)
  return created
}

/** Text that others chose. It may break anywhere, and its direction cannot reorder the text around it. */
export function name(text: string): HTMLElement {
  return element('bdi', 'name', text)
}

export function note(...children: Content[]): HTMLElement {
  return element('p', 'note', ...children)
}

/** A button that `onPress` can tell by its value. */
export function button(className: string, value: string, ...children: Content[]): HTMLElement {
  return Object.assign(element('button', className, ...children), { type: 'button', value })
}

/** The listener is on the parent, because refreshes replace the buttons. */
export function onPress(parent: HTMLElement, pressed: (value: string) => void): void {
  parent.addEventListener('click', ({ target }): void => {
    const value = (target as Element).closest('button')?.value
    if (value) pressed(value)
  })
}

export function bar(value: number, max: number): HTMLElement {
  return Object.assign(element('progress', ''), { max, value })
}

export function table(headings: readonly string[], rows: readonly (readonly Content[])[]): HTMLElement {
  const row = (tag: string, cells: readonly Content[]): HTMLElement =>
    element('tr', '', ...cells.map((cell): HTMLElement => element(tag, '', cell)))
  return element('table', '', row('th', headings), ...rows.map((cells): HTMLElement => row('td', cells)))
}

const tagOf = (node: Node): string => (node instanceof Element ? `${node.tagName}#${node.id}` : '')

/** Changes only what differs, so that a refresh keeps the reader's selection, focus and open sections. */
export function show(parent: Element, ...children: Content[]): void {
  for (const [index, child] of children.entries()) {
    const next = typeof child === 'string' ? new Text(child) : child
    const old = parent.childNodes[index]
    if (!old) parent.append(next)
    else if (tagOf(old) !== tagOf(next)) old.replaceWith(next)
    else if (old instanceof Element && next instanceof Element) update(old, next)
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue
  }
  while (parent.childNodes.length > children.length) parent.lastChild?.remove()
}

function update(old: Element, next: Element): void {
  for (const attribute of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(attribute)
    if (attribute === 'open' || value === old.getAttribute(attribute)) continue
    if (value === null) old.removeAttribute(attribute)
    else old.setAttribute(attribute, value)
  }
  show(old, ...next.childNodes)
}
