// The page is described afresh each second, and the document is changed only where it differs, so
// that tooltips, selections and scrolling stay. Text reaches it through textContent alone.

/// The content is a text, or a list of such descriptions, in which lists nest and false is skipped.
function h(tag, attributes, content = []) {
  if (typeof attributes === 'string') attributes = {class: attributes};
  const children = Array.isArray(content) ? content.flat(Infinity).filter(Boolean) : null;
  return {tag, attributes, children, text: children ? null : String(content)};
}

function patch(parent, wanted) {
  wanted.forEach(({tag, attributes, children, text}, index) => {
    let element = parent.children[index];
    if (element?.localName !== tag) {
      const space = tag === 'svg' ? 'http://www.w3.org/2000/svg' : parent.namespaceURI;
      const fresh = document.createElementNS(space, tag);
      element ? element.replaceWith(fresh) : parent.append(fresh);
      element = fresh;
    }
    for (const name of element.getAttributeNames()) {
      if (!(name in attributes)) element.removeAttribute(name);
    }
    for (const [name, value] of Object.entries(attributes)) {
      if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
    }
    const hasText = element.firstChild && !element.firstElementChild;
    if (children) {
      if (hasText) element.textContent = '';
      patch(element, children);
    } else if (element.firstElementChild || element.textContent !== text) {
      element.textContent = text;
    }
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

function card(id, title, content, aside = false) {
  return h('section', {id}, [h('div', 'title', [h('h2', '', title), aside]), content]);
}

/// One entry of a legend.
function swatch(look, label, value = '') {
  const dot = h('svg', {width: 9, height: 9}, [h('rect', {class: look, width: 9, height: 9, rx: 2})]);
  return h('span', '', [dot, h('span', '', label), h('b', '', value)]);
}

/// How the time went: busy, blocked, and the rest idle.
function timeBar(x, y, width, height, {busy, blocked}) {
  return [
    h('rect', {class: 'idle', x, y, width, height}),
    h('rect', {class: 'busy', x, y, width: width * busy, height}),
    h('rect', {class: 'blocked', x: x + width * busy, y, width: width * Math.min(blocked, 1 - busy), height}),
  ];
}
