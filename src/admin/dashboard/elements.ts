export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind
}

/** Strings become text nodes, so nothing that a caller wrote is ever read as markup. */
export function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const created = document.createElement(tag)
  created.className = className
  created.append(...children)
  return created
}

export function table(headings: readonly string[], rows: readonly (readonly (Node | string)[])[]): HTMLElement {
  const row = (tag: string, cells: readonly (Node | string)[]): HTMLElement =>
    element('tr', '', ...cells.map((cell): HTMLElement => element(tag, '', cell)))
  return element('table', '', row('th', headings), ...rows.map((cells): HTMLElement => row('td', cells)))
}

/** Leaves unchanged content alone, so that a refresh does not undo the reader's selection. */
export function show(parent: HTMLElement, ...children: (Node | string)[]): void {
  const next = parent.cloneNode() as HTMLElement
  next.append(...children)
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes)
}

export function formatNumber(value: number | null | undefined): string {
  return value?.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 }) ?? '–'
}
