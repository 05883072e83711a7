// What an element is: its place in the flat tree, its role, its name and its ref.

// Closed shadow roots by host. Only the DevTools protocol can find them.
const closedRoots = new WeakMap();
const shadowOf = (el) => el.shadowRoot || closedRoots.get(el);
const squeeze = (text) => text.replace(/\s+/g, ' ').trim();
const clip = (text, most) => (text.length > most ? text.slice(0, most) + '…' : text);
const quote = JSON.stringify;
const words = (text) => new Set(text.split(' '));

// A form's controls hide its own properties of the same names, such as "parentNode".
const getter = (type, name) => {
  const get = Object.getOwnPropertyDescriptor(type.prototype, name).get;
  return (node) => get.call(node);
};
const childNodesOf = getter(Node, 'childNodes');
const parentNodeOf = getter(Node, 'parentNode');
const elementsOf = getter(Element, 'children');
const attributesOf = getter(Element, 'attributes');
const tagOf = getter(Element, 'localName');
const attribute = (el, name) => Element.prototype.getAttribute.call(el, name);
const matches = (el, selector) => Element.prototype.matches.call(el, selector);

function childrenOf(el) {
  const root = shadowOf(el);
  if (root) return root.childNodes;
  if (el instanceof HTMLSlotElement) {
    const assigned = el.assignedNodes();
    if (assigned.length) return assigned;
  }
  if (el instanceof HTMLDetailsElement && !el.open) return el.querySelectorAll(':scope > summary');
  return childNodesOf(el);
}

function holds(el, node) {
  for (; node; node = node.assignedSlot || parentNodeOf(node) || node.host) if (node === el) return true;
  return false;
}

function* treesOf(root) {
  yield root;
  for (const el of root.querySelectorAll('*')) if (shadowOf(el)) yield* treesOf(shadowOf(el));
}

const everywhere = (selector) => [...treesOf(document)].flatMap((tree) => [...tree.querySelectorAll(selector)]);

function isVisible(el) {
  if (getComputedStyle(el).display === 'contents') return [...elementsOf(el)].some(isVisible);
  if (!el.checkVisibility({ visibilityProperty: true })) return false;
  const box = el.getBoundingClientRect();
  return (box.width > 0 && box.height > 0) || [...elementsOf(el)].some(isVisible);
}

// A field stays secret after a "show password" button has changed its type.
const secretFields = new Set();
function isSecret(el) {
  if (!(el instanceof HTMLInputElement)) return false;
  if (el.type === 'password' || /\b(current|new)-password\b/.test(attribute(el, 'autocomplete') || '')) secretFields.add(el);
  return secretFields.has(el);
}

function secrets() {
  document.querySelectorAll('input[type=password]').forEach(isSecret);
  const values = [...secretFields].flatMap((el) => [el.value, el.defaultValue]).filter(Boolean);
  for (const el of secretFields) if (!el.isConnected) secretFields.delete(el);
  return values;
}

const tagRoles = new Map(Object.entries({
  button: 'button', summary: 'button', textarea: 'textbox', img: 'img', canvas: 'canvas',
  video: 'video', audio: 'audio', progress: 'progressbar', meter: 'meter', dialog: 'dialog', form: 'form', fieldset: 'group',
  nav: 'navigation', main: 'main', aside: 'complementary', article: 'article', search: 'search',
  ul: 'list', ol: 'list', menu: 'list', li: 'listitem', table: 'table', tr: 'row', td: 'cell', th: 'cell',
  h1: 'heading', h2: 'heading', h3: 'heading', h4: 'heading', h5: 'heading', h6: 'heading',
}));
const inputRoles = new Map(Object.entries({
  button: 'button', submit: 'button', reset: 'button', image: 'button', checkbox: 'checkbox', radio: 'radio',
  range: 'slider', number: 'spinbutton', search: 'searchbox', file: 'file',
}));
const namedByContent = words('button link tab menuitem menuitemcheckbox menuitemradio option checkbox radio switch treeitem heading clickable');
const containers = words('dialog alertdialog form group radiogroup navigation main complementary article search banner contentinfo region ' +
  'list table grid treegrid tree tablist tabpanel menu menubar toolbar listbox alert status log tooltip scrollable');
const ariaRoles = new Set([...namedByContent, ...containers, ...words('textbox searchbox combobox slider spinbutton progressbar meter img listitem row cell')]);
const cellRoles = words('gridcell columnheader rowheader');

// Pages hide a checkbox or a file input, and style its label in its place.
function controlOf(el) {
  const control = el instanceof HTMLLabelElement && el.control;
  return control && ['checkbox', 'radio', 'file'].includes(control.type) && !isVisible(control) ? control : el;
}

const titleOf = (svg) => svg.querySelector(':scope > title')?.textContent;

const isFrame = (el) => el instanceof HTMLIFrameElement || el instanceof HTMLFrameElement ||
  (el instanceof HTMLObjectElement && el.contentWindow !== null) || (el instanceof HTMLEmbedElement && el.type === 'text/html');

function roleOf(el) {
  const given = attribute(el, 'role')?.trim().split(' ')[0];
  if (ariaRoles.has(given)) return given;
  if (cellRoles.has(given)) return 'cell';
  el = controlOf(el);
  if (el instanceof HTMLInputElement) return inputRoles.get(el.type) || 'textbox';
  if (el instanceof HTMLSelectElement) return el.multiple || el.size > 1 ? 'listbox' : 'combobox';
  if (tagOf(el) === 'a' && el.hasAttribute('href')) return 'link';
  if (el.isContentEditable === true && !el.parentElement?.isContentEditable) return 'textbox';
  if (el instanceof SVGSVGElement && (attribute(el, 'aria-label') || titleOf(el))) return 'img';
  return isFrame(el) ? 'iframe' : tagRoles.get(tagOf(el)) || '';
}

// These parts of an SVG are never drawn, though their style says that they are.
const undrawn = words('title desc metadata style script defs symbol clipPath mask marker pattern');
const unread = words('script style noscript template select textarea input desc metadata defs symbol');
const maxName = 100;

// textOf stops soon after it has more than a name can hold.
function textOf(el) {
  let text = '';
  for (const node of childrenOf(el)) {
    if (node.nodeType === Node.TEXT_NODE) text += node.data;
    if (!(node instanceof Element) || unread.has(tagOf(node))) continue;
    const { display, visibility } = getComputedStyle(node);
    if (display === 'none' || visibility !== 'visible') continue;
    const part = attribute(node, 'aria-label') || attribute(node, 'alt') || textOf(node);
    text += display === 'inline' && tagOf(node) !== 'br' && tagOf(node) !== 'img' ? part : ` ${part} `;
    if (text.length > 2 * maxName && squeeze(text).length > maxName) break;
  }
  return text;
}

function generatedText(el) {
  return ['::before', '::after'].map((side) => /^"(.*)"$/.exec(getComputedStyle(el, side).content)?.[1] || '').join('');
}

const captionOf = (button) => button.value || button.alt || button.type;

function nameOf(el, role) {
  const sources = [
    () => attribute(el, 'aria-labelledby')?.split(/\s+/).map((id) => el.getRootNode().getElementById?.(id)).filter(Boolean).map(textOf).join(' '),
    () => attribute(el, 'aria-label'),
    () => el.labels instanceof NodeList && [...el.labels].map(textOf).join(' '),
    () => el instanceof HTMLInputElement && role === 'button' && captionOf(el),
    () => attribute(el, 'alt'),
    () => el instanceof SVGElement && titleOf(el),
    () => (namedByContent.has(role) || el instanceof HTMLLabelElement) && (squeeze(textOf(el)) || generatedText(el)),
    () => attribute(el, 'title') || attribute(el, 'placeholder'),
  ];
  for (const source of sources) {
    const name = squeeze(source() || '');
    if (name) return clip(name, maxName);
  }
  return '';
}

// A ref stands for an element under one name. A list that reuses a row's elements for
// another row would otherwise turn "Delete Ann" into "Delete Bob" under the same ref.
const refsByElement = new WeakMap();
const byRef = new Map();
const collected = new FinalizationRegistry((ref) => byRef.delete(ref));
let refCount = 0;

function refOf(el, role = byRef.get(refsByElement.get(el))?.role ?? roleOf(el), name = nameOf(el, role)) {
  let ref = refsByElement.get(el);
  if (!ref || byRef.get(ref).name !== name) {
    ref = prefix + ++refCount;
    refsByElement.set(el, ref);
    byRef.set(ref, { element: new WeakRef(el), role, name });
    collected.register(el, ref);
  }
  return ref;
}

// Refusal is thrown to end a call with one of the kinds that the executor knows.
class Refusal {
  constructor(kind, why) {
    Object.assign(this, { kind, why });
  }
}

function elementOf(ref, underItsName) {
  const known = byRef.get(ref);
  const el = known?.element.deref();
  if (!el?.isConnected) throw new Refusal('stale', 'is no longer on the page');
  if (underItsName && nameOf(el, known.role) !== known.name) {
    throw new Refusal('stale', `was ${quote(known.name)}, and is now ${quote(nameOf(el, known.role))}`);
  }
  return el;
}
