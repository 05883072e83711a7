// Finding a step's target, and the parts of each action that need the DOM.

const notYet = (why) => new Refusal('wait', why);
const unfit = (why) => new Refusal('unfit', why);
const label = (el) => `<${tagOf(el)}${attribute(el, 'id') ? '#' + attribute(el, 'id') : ''}> ${quote(clip(squeeze(textOf(el)), 40))}`;
const setDirectly = words('color date datetime-local month range time week');

// A tab that is not shown draws no frames.
const nextFrame = () => new Promise((resolve) => {
  requestAnimationFrame(() => resolve());
  setTimeout(resolve, 100);
});
const nextTask = () => new Promise((resolve) => setTimeout(resolve));

function ready(el) {
  if (!isVisible(el)) throw notYet('is not visible');
  if (matches(controlOf(el), ':disabled') || el.closest('[aria-disabled=true]')) throw notYet('is disabled');
  return el;
}

function hitAt(x, y) {
  let hit = document.elementFromPoint(x, y);
  while (hit && shadowOf(hit)) {
    const inner = shadowOf(hit).elementFromPoint(x, y);
    if (!inner || inner === hit || inner.getRootNode() !== shadowOf(hit)) break;
    hit = inner;
  }
  return hit;
}

// Text that is slotted into a button is hit as the button's host.
const reaches = (el, hit) => hit && (holds(el, hit) || (el.getRootNode().host === hit && el.querySelector('slot')) ||
  (el.labels instanceof NodeList && [...el.labels].some((other) => holds(other, hit))));

function controlRole(el) {
  const role = roleOf(el);
  if (role && !passive.has(role) && !containers.has(role)) return role;
  return impliedRole(el, getComputedStyle(el), getComputedStyle(el.parentElement || el)) === 'clickable' ? 'clickable' : '';
}

// strays reports whether a hit on a control is on another within it, as on a card's Delete button or a link in a label.
function strays(el, surface, hit) {
  const role = hit !== surface && holds(surface, hit) && controlRole(el);
  for (let node = hit; role && node !== surface; node = node.assignedSlot || parentNodeOf(node) || node.host) {
    const other = node instanceof Element && node !== el && controlRole(node);
    if (other && nameOf(node, other) !== nameOf(el, role)) return true;
  }
  return false;
}

const spots = [[0.5, 0.5], [0.1, 0.1], [0.9, 0.9], [0.1, 0.5], [0.9, 0.5], [0.9, 0.1], [0.1, 0.9], [0.02, 0.02]];

// pointOn returns a point at which a click reaches the element, or else what is in the way.
function pointOn(el) {
  let cover = null, shared = null;
  for (const surface of [el, ...(el.labels instanceof NodeList ? el.labels : []), ...[...elementsOf(el)].slice(0, 5)]) {
    for (const box of surface.getClientRects()) {
      const left = Math.max(box.left, 0), width = Math.min(box.right, innerWidth) - left;
      const top = Math.max(box.top, 0), height = Math.min(box.bottom, innerHeight) - top;
      if (width < 1 || height < 1) continue;
      for (const [across, down] of spots) {
        const x = left + width * across, y = top + height * down, hit = hitAt(x, y);
        if (!reaches(el, hit)) cover ||= hit;
        else if (strays(el, holds(el, surface) ? el : surface, hit)) shared ||= { x, y };
        else return { x, y };
      }
    }
  }
  // One that its parts fill can be clicked only through them.
  return shared || { cover };
}

function announce(el) {
  el.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  el.dispatchEvent(new Event('change', { bubbles: true }));
}

function focused() {
  let el = document.activeElement;
  while (el && shadowOf(el)?.activeElement) el = shadowOf(el).activeElement;
  return el;
}

const fieldOf = (el) => (el instanceof HTMLLabelElement && el.control) || el;

// faceOf is the label that is styled in a hidden control's place, or else the element.
const faceOf = (el) => (el instanceof HTMLInputElement && [...el.labels || []].find((face) => controlOf(face) === el && isVisible(face))) || el;

function focus(el) {
  ready(el).focus();
  if (!holds(el, focused()) && !(el.isContentEditable && holds(focused(), el))) throw notYet('does not take the focus');
}

// loaded waits for the load event, but only once, and not long, for what a usable page still lacks.
let waitedForLoad = false;
async function loaded(ms) {
  if (waitedForLoad || document.readyState === 'complete') return;
  await new Promise((resolve) => {
    const look = () => {
      if (document.readyState === 'complete') resolve();
      else if (document.readyState === 'interactive') setTimeout(resolve, 10000);
    };
    document.addEventListener('readystatechange', look);
    setTimeout(resolve, ms);
    look();
  });
  waitedForLoad = true;
}

// quiet waits for a frame in which the DOM does not change.
async function quiet(ms) {
  let changed = true;
  const observer = new MutationObserver(() => (changed = true));
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  for (const end = performance.now() + ms; changed && performance.now() < end; ) {
    changed = false;
    await nextFrame();
    await nextTask();
  }
  observer.disconnect();
}

// The protocol tells of a link's download only once the browser has a name for the file.
let downloading = false;
globalThis.navigation?.addEventListener('navigate', (event) => (downloading ||= event.downloadRequest !== null));

const targets = {
  check({ ref }) {
    elementOf(ref, true);
  },

  // match prefers what is visible, since pages keep hidden copies for other screen sizes.
  match({ selector }) {
    let all;
    try {
      all = everywhere(selector);
    } catch {
      throw unfit('is not a CSS selector');
    }
    const visible = all.filter(isVisible);
    const chosen = visible.length ? visible : all;
    return { refs: chosen.slice(0, 3).map((el) => refOf(el)), count: chosen.length, visible: visible.length > 0 };
  },

  frames: () => ({ refs: everywhere('iframe, frame, object, embed').filter((el) => isFrame(el) && isVisible(el)).map((el) => refOf(el)) }),

  visible: ({ ref }) => ({ visible: isVisible(elementOf(ref)) }),

  // point is in this frame's viewport. Unless the step is passive, the element must be enabled.
  async point({ ref, passive, scroll, hovered }) {
    const el = faceOf(elementOf(ref));
    if (!passive) ready(el);
    else if (!isVisible(el)) throw notYet('is not visible');
    let point = pointOn(el);
    if (scroll || point.x === undefined) {
      el.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
      await nextFrame();
      point = pointOn(el);
    }
    if (point.x === undefined) throw notYet(point.cover ? 'is covered by ' + label(point.cover) : 'cannot be scrolled into view');
    if (document.getAnimations().some((animation) => animation.playState === 'running' && holds(animation.effect?.target, el))) {
      await nextFrame();
      await nextFrame();
      const { x, y } = pointOn(el);
      if (!(Math.hypot(x - point.x, y - point.y) < 1)) throw notYet('is moving');
    }
    // The browser routes input by the last frame that it drew, which may be older than a scroll.
    // In a document with no doctype, a bare :hover matches only links.
    if (hovered && !matches(hitAt(point.x, point.y), ':hover:not(:root), :root:hover')) throw notYet('does not get the pointer');
    return point;
  },

  // box is in this frame's viewport.
  async box({ ref }) {
    const el = elementOf(ref);
    if (!isVisible(el)) throw notYet('is not visible');
    el.scrollIntoView({ block: 'nearest', inline: 'nearest', behavior: 'instant' });
    await nextFrame();
    const { x, y, width, height } = el.getBoundingClientRect();
    return { x, y, width, height };
  },

  // lift turns a box of a child frame's viewport into one of this frame's.
  lift({ ref, x = 0, y = 0, width = 0, height = 0 }) {
    const el = elementOf(ref), box = el.getBoundingClientRect(), style = getComputedStyle(el);
    const scale = box.width / el.offsetWidth || 1;
    x = box.left + (el.clientLeft + parseFloat(style.paddingLeft) + x) * scale;
    y = box.top + (el.clientTop + parseFloat(style.paddingTop) + y) * scale;
    const hit = width ? el : hitAt(x, y);
    if (hit !== el) throw notYet(hit ? 'is covered by ' + label(hit) : 'is out of view');
    return { x, y, width: width * scale, height: height * scale };
  },

  focus({ ref }) {
    const el = fieldOf(elementOf(ref));
    const had = focused() === el;
    focus(el);
    if (!had && (el.isContentEditable || 'selectionStart' in el)) getSelection().modify('move', 'forward', 'documentboundary');
    return { secret: isSecret(el) };
  },

  typingSecret: () => ({ secret: isSecret(focused()) }),

  // fill selects what the new text is to replace, or is done if the field takes no typing.
  fill({ ref, text = '' }) {
    const el = fieldOf(elementOf(ref));
    const field = el instanceof HTMLTextAreaElement ||
      (el instanceof HTMLInputElement && !['button', 'checkbox', 'radio', 'file'].includes(inputRoles.get(el.type)));
    if (!field && !el.isContentEditable) throw unfit(`is ${label(el)}, which takes no text`);
    if (el.readOnly) throw notYet('is read-only');
    if (el.type === 'number' && Number.isNaN(Number(text))) throw unfit('takes only a number');
    focus(el);
    if (field && setDirectly.has(el.type)) {
      const before = el.value;
      el.value = text;
      if (el.value.toLowerCase() !== text.toLowerCase()) {
        el.value = before;
        throw unfit(`is a ${el.type} input, which does not take that value`);
      }
      announce(el);
      return { done: true };
    }
    if (field) el.select();
    else getSelection().selectAllChildren(el);
    return { secret: isSecret(el) };
  },

  select({ ref, values }) {
    const el = fieldOf(elementOf(ref));
    if (!(el instanceof HTMLSelectElement)) throw unfit(`is ${label(el)}, not a <select>; click it, and then its option`);
    if (values.length > 1 && !el.multiple) throw unfit('takes one option');
    const options = [...ready(el).options];
    const chosen = values.map((value) => {
      const byLabel = options.filter((option) => option.label === value);
      const found = byLabel.length ? byLabel : options.filter((option) => option.value === value);
      if (new Set(found.map((option) => option.value)).size > 1) throw unfit(`has several options ${quote(value)}; give the value of one`);
      if (!found.length || found[0].matches(':disabled')) throw notYet(`has no enabled option ${quote(value)}`);
      return found[0];
    });
    focus(el);
    for (const option of options) option.selected = chosen.includes(option);
    announce(el);
  },

  checked({ ref }) {
    const el = fieldOf(elementOf(ref));
    if (el.type === 'checkbox' || el.type === 'radio') return { checked: el.checked };
    if (attribute(el, 'aria-checked') === null) throw unfit(`is ${label(el)}, not a checkbox, a radio button or a switch`);
    return { checked: attribute(el, 'aria-checked') === 'true' };
  },

  scroll({ ref, how }) {
    if (!how) return elementOf(ref).scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
    const across = how === 'left' || how === 'right';
    const scrolls = (el) => /auto|scroll/.test(getComputedStyle(el)[across ? 'overflowX' : 'overflowY']) &&
      (across ? el.scrollWidth > el.clientWidth : el.scrollHeight > el.clientHeight);
    const page = document.scrollingElement || document.documentElement;
    const pageScrolls = across ? page.scrollWidth > innerWidth : page.scrollHeight > innerHeight;
    // Many apps keep the page still, and scroll a pane in its middle.
    let el = ref ? elementOf(ref) : !pageScrolls && hitAt(innerWidth / 2, innerHeight / 2);
    while (el && !scrolls(el)) el = el.assignedSlot || el.parentElement || el.getRootNode().host;
    if (!el || el === document.body) el = page;
    const by = 0.8 * Math.min(across ? el.clientWidth : el.clientHeight, across ? innerWidth : innerHeight) * (how === 'up' || how === 'left' ? -1 : 1);
    el.scrollBy({ [across ? 'left' : 'top']: by, behavior: 'instant' });
  },

  // upload is not done if the target is no file input, and so has to be clicked to open one.
  upload({ ref, files }, chooser) {
    const el = chooser || fieldOf(elementOf(ref));
    if (el.type !== 'file') return { done: false };
    if (el.disabled) throw notYet('is disabled');
    if (files.length > 1 && !el.multiple) throw unfit('takes one file');
    const transfer = new DataTransfer();
    for (const { name, type, modified, data } of files) {
      const text = atob(data || ''), bytes = new Uint8Array(text.length);
      for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
      transfer.items.add(new File([bytes], name, { type, lastModified: modified }));
    }
    el.files = transfer.files;
    announce(el);
    return { done: true };
  },

  async rest({ ms = 0, quietMS }) {
    await loaded(ms);
    await quiet(quietMS);
    const answer = { done: document.readyState === 'complete', downloading };
    downloading = false;
    return answer;
  },

  nothing() {},
};

const methods = { ...views, ...targets };

return {
  async call(method, query, element) {
    // A frame of an extension, or of the browser's own, counts as empty.
    if (!/^(https?|about|blob|data|chrome-error):$/.test(location.protocol)) return {};
    try {
      return { ...(await methods[method](query, element)), secrets: secrets() };
    } catch (refusal) {
      if (refusal instanceof Refusal) return { ...refusal, secrets: secrets() };
      throw refusal;
    }
  },
  element: (ref) => byRef.get(ref)?.element.deref(),
  suspects() {
    for (const el of suspects) probed.add(el);
    return suspects.splice(0);
  },
  adopt(root) {
    closedRoots.set(root.host, root);
  },
};
