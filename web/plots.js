// The last minutes. All the plots have one axis of time, and one cursor.

const PLOT = {height: 124, left: 66, top: 8, bottom: 20, mostTraces: 6};

/// From half a minute, growing with the history.
function timeAxis(history, width) {
  const end = history.at(-1).time;
  const span = Math.max(end - history[0].time, 30);
  return {span, end, x: time => PLOT.left + (width - PLOT.left - 2) * (1 - (end - time) / span)};
}

/// A top of the scale that can be halved, and still reads well.
function roundTop(value, step) {
  const unit = step ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(step));
  return unit * ([2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600].find(each => each * unit >= value) ?? 2 * step);
}

function timeLabels(axis, y) {
  return [['start', 1], ['middle', 0.5], ['end', 0]].map(([anchor, back]) => {
    const time = axis.end - back * axis.span;
    return h('text', {class: 'dim', x: axis.x(time), y, 'text-anchor': anchor}, clock(time));
  });
}

/// `traces` are {name, values}, with a value or null for each point of the history.
function plotCard(id, title, view, traces, format, step) {
  const {history, plotWidth: width} = view;
  const axis = timeAxis(history, width);
  const peak = trace => most(trace.values, value => value);
  const highest = [...traces].sort((a, b) => peak(b) - peak(a)).slice(0, PLOT.mostTraces);
  const shown = traces.filter(trace => highest.includes(trace));
  const top = roundTop(most(shown, peak), step);
  const floor = PLOT.height - PLOT.bottom;
  const y = value => floor - (floor - PLOT.top) * value / top;
  const pathOf = values => values.map((value, at) => value === null ? '' :
    `${values[at - 1] == null ? 'M' : 'L'}${axis.x(history[at].time).toFixed(1)},${y(value).toFixed(1)}h0`).join('');

  const pointed = view.cursor === null ? axis.end : axis.end - (1 - view.cursor) * axis.span;
  const at = Math.max(history.findLastIndex(point => point.time <= pointed), 0);
  const cursorX = axis.x(history[at].time);
  const picture = h('svg', {class: 'plot', height: PLOT.height, role: 'img', 'aria-label': title}, [
    [0, top / 2, top].map(value => [
      h('line', {class: 'rule', x1: PLOT.left, x2: width, y1: y(value), y2: y(value)}),
      h('text', {class: 'dim', x: PLOT.left - 6, y: y(value) + 4, 'text-anchor': 'end'}, format(value))]),
    timeLabels(axis, PLOT.height - 4),
    shown.map((trace, index) => h('path', {class: `trace s${index}`, d: pathOf(trace.values)})),
    view.cursor !== null && h('line', {class: 'cursor', x1: cursorX, x2: cursorX, y1: PLOT.top, y2: floor}),
  ]);
  const legend = h('div', 'key list', [
    shown.map((trace, index) => swatch(`tint s${index}`, shorten(trace.name, 40),
                                       trace.values[at] === null ? '–' : format(trace.values[at]))),
    traces.length > shown.length && h('span', '', `and ${traces.length - shown.length} lower`)]);
  return card(id, title, [picture, legend],
              view.cursor !== null && h('span', 'key', clock(history[at].time)));
}

function plotCards(graph, view) {
  const {history} = view;
  const ofEdges = (key, combine) => graph.edges.map(edge => ({
    name: edge.name,
    values: history.map(point => edge.channels.every(({index}) => point[key][index] === null) ? null :
                                 combine(edge.channels, ({index}) => point[key][index])),
  }));
  const perSecond = (name, of) => ({name, values: history.map((point, at) => {
    const before = history[at - 1];
    return before ? Math.max(of(point) - of(before), 0) / Math.max(point.time - before.time, 0.5) : null;
  })});
  const mishaps = [perSecond('incomplete frames', point => point.frames.incomplete),
                   ...['dropped', 'lost', 'restarts'].map(key => perSecond(key, point => point[key]))];
  return h('div', 'row plots', [
    plotCard('throughput', 'Throughput', view, ofEdges('bytes', sum), rate, 1024),
    plotCard('queues', 'Messages queued', view, ofEdges('queued', sum), count, 1000),
    plotCard('latency', 'Latency, 99th percentile', view, ofEdges('p99_ns', most), duration, 1000),
    plotCard('mishaps', 'Mishaps a second', view, mishaps, count, 1000),
  ]);
}

/// Who was the bottleneck when. Replicas that take turns at it count as their device.
function limitsCard({history, fullWidth: width}) {
  const axis = timeAxis(history, width);
  const spans = [];
  history.forEach((point, at) => {
    const name = point.trouble ?? point.bottleneck;
    const device = name?.split('/')[0];
    const last = spans.at(-1);
    if (last && last.device === device && last.trouble === point.trouble) {
      last.end = point.time;
      if (last.name !== name) last.name = device;
    } else {
      spans.push({device, name, trouble: point.trouble,
                  start: history[Math.max(at - 1, 0)].time, end: point.time});
    }
  });
  const drawn = spans.filter(span => span.name).map(span => {
    const x = axis.x(span.start);
    const length = Math.max(axis.x(span.end) - x - 1.5, 1);
    return h('g', {}, [
      h('title', {}, `${span.name}, from ${clock(span.start)} to ${clock(span.end)}`),
      h('rect', {class: span.trouble ? 'bad' : span === spans.at(-1) ? 'limit' : 'span',
                 opacity: span.trouble || span === spans.at(-1) ? 0.35 : 1, x, y: 0, width: length, height: 20, rx: 3}),
      length > 8 * span.name.length + 8 && h('text', {x: x + 6, y: 14}, span.name)]);
  });
  return card('limits', 'Who was the bottleneck', h('svg', {height: 38, width}, [drawn, timeLabels(axis, 35)]));
}
