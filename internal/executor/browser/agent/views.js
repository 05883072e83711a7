// The snapshot, text and HTML of one frame, as lines.

const maxChars = 8e6;
const maxDepth = 24;

// Sheet gathers lines, and where the lines of child frames belong.
class Sheet {
  lines = [];
  frames = [];
  chars = 0;

  add(text, depth, frame) {
    if ((this.chars += text.length + depth + 1) > maxChars) return;
    this.lines.push(' '.repeat(Math.min(depth, maxDepth)) + text);
    if (frame) this.frames.push({ ref: frame, after: this.lines.length, depth: Math.min(depth + 1, maxDepth) });
  }
}

// Elements that may have a closed shadow root, and have not been asked about.
const probed = new WeakSet();
let suspects = [];
function suspect(el, style) {
  if (probed.has(el) || shadowOf(el)) return;
  const bare = () => (tagOf(el) === 'div' || tagOf(el) === 'span') && !el.firstChild && style.display !== 'none' && el.offsetHeight > 0;
  if (tagOf(el).includes('-') ? matches(el, ':defined') : bare()) suspects.push(el);
}

// Flow gathers the items of one element: runs of text, and the elements that have a role.
class Flow {
  items = [];
  run = '';
  verbatim = false;

  text(data, style) {
    if (style.whiteSpaceCollapse === 'collapse') {
      this.run += data;
      return;
    }
    for (const [i, line] of data.split('\n').entries()) {
      if (i) this.end();
      this.verbatim ||= !this.run;
      this.run += line;
    }
  }

  end() {
    const text = this.verbatim ? this.run.trimEnd().replace(/[\r\n]+/g, ' ') : squeeze(this.run);
    if (text) this.items.push({ text });
    Object.assign(this, { run: '', verbatim: false });
    return this.items;
  }
}

const leaves = words('input select textarea iframe frame img canvas video audio progress meter');
const passive = words('heading listitem row cell img');

function impliedRole(el, style, outer) {
  if (el === document.body || el === document.documentElement) return '';
  const pointer = style.cursor === 'pointer' && outer.cursor !== 'pointer' && !(el instanceof HTMLLabelElement && el.control);
  if (pointer || attribute(el, 'onclick') !== null || attribute(el, 'draggable') === 'true' || parseInt(attribute(el, 'tabindex')) >= 0) return 'clickable';
  const scrolls = style.overflowY === 'auto' || style.overflowY === 'scroll';
  return scrolls && (el.scrollHeight > el.clientHeight + 1 || el.scrollWidth > el.clientWidth + 1) ? 'scrollable' : '';
}

// hasNoRoom holds for a panel that is folded away by its size, as an accordion's is.
function hasNoRoom(el, style) {
  if (style.overflow === 'visible' || /^(inline$|contents|table-)/.test(style.display) || el === document.body || el === document.documentElement) return false;
  return el instanceof HTMLElement && ((style.overflowY !== 'visible' && el.clientHeight === 0) || (style.overflowX !== 'visible' && el.clientWidth === 0));
}

function gather(el, outer, flow, plain, folded) {
  const style = getComputedStyle(el);
  const { display } = style;
  if (display === 'none' || tagOf(el) === 'noscript' || (el instanceof SVGElement && undrawn.has(tagOf(el)))) return;
  suspect(el, style);
  // What is positioned may lie outside the panel.
  folded = (folded && style.position !== 'fixed' && style.position !== 'absolute') || (!leaves.has(tagOf(el)) && hasNoRoom(el, style));
  const shown = !folded && style.visibility === 'visible';
  let role = shown ? roleOf(el) : '';
  if (plain && role === 'button' && el instanceof HTMLInputElement) flow.run += ` ${captionOf(el)} `;
  if (plain && !['iframe', 'row', 'cell'].includes(role)) role = '';
  const implied = shown && !plain && (!role || passive.has(role)) ? impliedRole(el, style, outer) : '';
  role ||= implied;
  const block = role || tagOf(el) === 'br' || !(display.startsWith('inline') || display === 'contents');
  if (block) flow.end();
  else if (display !== 'inline' && display !== 'contents') flow.run += ' ';

  const inner = role ? new Flow() : flow;
  if (!leaves.has(tagOf(el)) && role !== 'iframe' && style.contentVisibility !== 'hidden') {
    for (const node of childrenOf(el)) {
      if (node instanceof Element) gather(node, style, inner, plain, folded);
      else if (shown && node.nodeType === Node.TEXT_NODE) inner.text(node.data, style);
    }
  }
  if (!role) {
    if (block) flow.end();
    return;
  }
  const item = describe(el, role, inner.end(), implied);
  if (item) flow.items.push(item);
}

function statesOf(el) {
  const states = [];
  for (const name of ['checked', 'selected', 'expanded', 'pressed', 'invalid', 'current']) {
    const value = attribute(el, 'aria-' + name);
    if (value === 'mixed') states.push('mixed');
    else if (value && value !== 'false') states.push(name);
    else if (value && name === 'expanded') states.push('collapsed');
  }
  if (tagOf(el) === 'summary') states.push(el.parentElement?.open ? 'expanded' : 'collapsed');
  if (matches(el, ':disabled, [aria-disabled=true]')) states.push('disabled');
  if (el instanceof HTMLInputElement || el instanceof HTMLTextAreaElement) {
    if (el.indeterminate) states.push('mixed');
    else if (el.checked) states.push('checked');
    if (el.readOnly) states.push('readonly');
    if (el.required) states.push('required');
    if (matches(el, ':user-invalid')) states.push('invalid=' + quote(el.validationMessage));
  }
  return [...new Set(states)];
}

function valueOf(el, role) {
  if (isSecret(el)) return el.value ? ['password', 'filled'] : ['password'];
  if (el instanceof HTMLSelectElement) return ['value=' + ([...el.selectedOptions].map((option) => quote(option.label)).join(',') || '""')];
  if (role === 'file') return [...el.files].map((file) => 'value=' + quote(file.name));
  if (role === 'link' && attribute(el, 'href')) return ['to=' + quote(clip(attribute(el, 'href'), 200))];
  const field = (el instanceof HTMLInputElement || el instanceof HTMLTextAreaElement) && !['button', 'checkbox', 'radio', 'switch'].includes(role);
  const value = field || el instanceof HTMLProgressElement || el instanceof HTMLMeterElement
    ? String(el.value) : attribute(el, 'aria-valuetext') || attribute(el, 'aria-valuenow');
  return [...(field && setDirectly.has(el.type) ? ['type=' + el.type] : []), ...(value ? ['value=' + quote(value)] : [])];
}

function describe(el, role, items, implied) {
  const structural = ['listitem', 'row', 'cell'].includes(role);
  const name = structural && !implied ? '' : nameOf(el, role);
  if (!implied && !name && !items.length && role !== 'cell' && (passive.has(role) || containers.has(role)) && !leaves.has(tagOf(el))) return null;
  if (role === 'img' && !name && !implied) return null;
  const head = [role === 'heading' ? 'h' + (attribute(el, 'aria-level')?.match(/^\d$/)?.[0] || tagOf(el).match(/\d/)?.[0] || 2) : role];
  if (name) head.push(quote(name));
  const ref = implied || !passive.has(role) || role === 'img' ? refOf(el, role, name) : '';
  if (ref) head.push(`[ref=${ref}]`);
  if (!structural || implied || attribute(el, 'aria-selected')) head.push(...statesOf(controlOf(el)), ...valueOf(controlOf(el), role));

  // What the name says already is not said again.
  const said = (item) => (item.role === 'img' ? item.name : item.text);
  if (name && items.every(said) && items.map(said).join('').replaceAll(' ', '') === name.replaceAll(' ', '')) items = [];
  if (el instanceof HTMLSelectElement) items = [{ head: 'options ' + [...el.options].map((option) => quote(option.label)).join(' '), items: [] }];
  return { role, name, head: head.join(' '), items: withoutLabels(items), frame: role === 'iframe' && ref };
}

const withoutLabels = (items) => items.filter((item, i) => !item.text || (items[i + 1]?.name !== item.text && items[i - 1]?.name !== item.text));
const isFlat = (item) => item.text || (!item.items.length && !item.frame);

function write(item, depth, sheet, plain) {
  const short = (part) => (part.text ? (plain ? part.text : quote(part.text)) : part.head);
  const line = (parts) => parts.map(short).join(' ');
  if (item.text) return sheet.add(short(item), depth);
  if (item.role === 'row' && item.items.every((cell) => cell.role === 'cell' && cell.items.every(isFlat))) {
    const cells = item.items.map((cell) => line(cell.head === 'cell' ? cell.items : [cell, ...cell.items]));
    return sheet.add(plain ? cells.join('\t') : `${item.head}: ${cells.join(' | ')}`, depth);
  }
  if ((item.head === 'listitem' || item.head === 'cell') && item.items.every(isFlat)) {
    return item.items.length && sheet.add((item.head === 'listitem' ? 'listitem: ' : '') + line(item.items), depth);
  }
  if (!plain || item.frame) sheet.add(item.head, depth, item.frame);
  for (const child of item.items) write(child, plain ? depth : depth + 1, sheet, plain);
}

function outline(root, sheet, plain) {
  const flow = new Flow();
  gather(root, getComputedStyle(root.parentElement || root), flow, plain);
  for (const item of withoutLabels(flow.end())) write(item, 0, sheet, plain);
}

const voids = words('area base br col embed hr img input link meta source track wbr');
const escapeHTML = (text) => text.replace(/[&<>"\n]/g, (c) => ({ '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', '\n': '&#10;' })[c]);

function markup(node, depth, sheet) {
  if (!(node instanceof Element)) {
    if (node.nodeType === Node.TEXT_NODE && squeeze(node.data)) sheet.add(escapeHTML(squeeze(node.data)), depth);
    return;
  }
  suspect(node, getComputedStyle(node));
  const tag = tagOf(node);
  const attributes = [...attributesOf(node)].filter(({ name }) => name !== 'value' || !isSecret(node));
  const open = `<${tag}${attributes.map(({ name, value }) => ` ${name}="${escapeHTML(value)}"`).join('')}>`;
  const children = [...childNodesOf(node instanceof HTMLTemplateElement ? node.content : node)];
  const root = shadowOf(node);
  const frame = isFrame(node) && node.isConnected && refOf(node);
  if (tag === 'script' || tag === 'style') return sheet.add(`${open}${node.textContent ? '…' : ''}</${tag}>`, depth);
  if (!root && !frame && children.every((child) => !(child instanceof Element))) {
    return sheet.add(voids.has(tag) ? open : `${open}${escapeHTML(squeeze(node.textContent))}</${tag}>`, depth);
  }
  sheet.add(open, depth, frame);
  if (root) {
    sheet.add(`<template shadowrootmode="${root.mode}">`, depth + 1);
    for (const child of root.childNodes) markup(child, depth + 2, sheet);
    sheet.add('</template>', depth + 1);
  }
  for (const child of children) markup(child, depth + 1, sheet);
  sheet.add(`</${tag}>`, depth);
}

const views = {
  read({ ref, view }) {
    const root = ref ? elementOf(ref) : document.documentElement;
    const sheet = new Sheet();
    suspects = [];
    if (root && view === 'html') markup(root, 0, sheet);
    else if (root) outline(root, sheet, view === 'text');
    return { text: sheet.lines.join('\n'), frames: sheet.frames, cut: sheet.chars > maxChars, suspects: suspects.length, title: document.title };
  },
};
