// The topology, from left to right. A box is a device, with a cell for each replica. Where a column
// would be crowded, devices whose names differ only in their digits share a box.

const BOX = {width: 150, gap: 132, run: 84, space: 18, cell: 9, inARow: 14, mostCells: 280};
const MOST_IN_A_COLUMN = 7;

const deviceOf = endpoint => endpoint.slice(0, endpoint.lastIndexOf('.'));

/// Gives each replica its `look`, and a `rank` by which the one that matters most is found.
function judge(status) {
  const troubled = new Set(status.troubles.map(trouble => trouble.name));
  for (const replica of status.devices) {
    const bad = troubled.has(replica.name) || replica.activity === 'stopped' ||
                ['failed', 'lost', 'restarting'].includes(replica.state);
    replica.look = bad ? 'bad' : replica.name === status.bottleneck ? 'limit' : '';
    replica.rank = (bad ? 8 : replica.look ? 4 : 0) + (replica.pid ? 2 : 0) +
                   replica.recent.busy + replica.recent.blocked / 2;
  }
}

const foremost = replicas => replicas.reduce((best, one) => one.rank > best.rank ? one : best);

function columnsOf(devices, channels) {
  const inputs = groupBy(channels, channel => deviceOf(channel.to));
  const columns = new Map();
  const columnOf = device => {
    if (!columns.has(device)) {
      columns.set(device, most(inputs.get(device) ?? [], channel => 1 + columnOf(deviceOf(channel.from))));
    }
    return columns.get(device);
  };
  return groupBy(devices, columnOf);
}

/// The boxes, and the edges between them, each of which stands for one channel or more.
function fold(status) {
  judge(status);
  const replicasOf = groupBy(status.devices, replica => replica.device);
  const boxes = [];
  const boxOf = new Map();
  for (const [column, devices] of columnsOf([...replicasOf.keys()], status.channels)) {
    const crowded = devices.length > MOST_IN_A_COLUMN;
    const groups = [...groupBy(devices, name => crowded ? name.replace(/\d+/g, '*') : name)];
    if (groups.length > MOST_IN_A_COLUMN) {
      groups.push(['others', groups.splice(MOST_IN_A_COLUMN - 1).flatMap(group => group[1])]);
    }
    for (const [stem, members] of groups) {
      const box = {id: members[0], name: members.length > 1 ? stem : members[0], column,
                   replicas: members.flatMap(device => replicasOf.get(device))};
      boxes.push(box);
      for (const device of members) boxOf.set(device, box);
    }
  }
  status.channels.forEach((channel, index) => channel.index = index);
  const ends = channel => [boxOf.get(deviceOf(channel.from)), boxOf.get(deviceOf(channel.to))];
  const edges = [...groupBy(status.channels, channel => ends(channel).map(box => box.id).join(' '))]
      .map(([id, channels]) => {
        const [from, to] = ends(channels[0]);
        return {id, from, to, channels, name: `${from.name} → ${to.name}`};
      });
  return {boxes: boxes.sort((a, b) => a.column - b.column), edges};
}

/// Sets `x`, `y` and `height` of the boxes, and each edge's `stops`: its ends, and between them a
/// free lane in each column that it passes. Returns the size of it all.
function place({boxes, edges}) {
  const columns = [];
  for (const box of boxes) {
    const cells = box.replicas.length > 1 ? Math.min(box.replicas.length, BOX.mostCells) : 0;
    box.height = 66 + (cells && 4 + Math.ceil(cells / BOX.inARow) * BOX.cell);
    box.before = [];
    (columns[box.column] ??= []).push(box);
  }
  for (const edge of edges) {
    edge.stops = [edge.from];
    for (let column = edge.from.column + 1; column < edge.to.column; ++column) {
      edge.stops.push({height: 16, before: [edge.stops.at(-1)]});
      columns[column].push(edge.stops.at(-1));
    }
    edge.to.before.push(edge.stops.at(-1));
    edge.stops.push(edge.to);
  }
  const heightOf = column => sum(column, item => item.height + BOX.space) - BOX.space;
  const height = most(columns, heightOf) + 8;
  columns.forEach((column, index) => {
    const pull = item => sum(item.before, middle) / Math.max(item.before.length, 1);
    let y = (height - heightOf(column)) / 2;
    for (const item of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(item, {x: 4 + index * (BOX.width + BOX.gap), y});
      y += item.height + BOX.space;
    }
  });
  return {width: 8 + columns.length * (BOX.width + BOX.gap) - BOX.gap, height};
}

const middle = item => item.y + item.height / 2;

function drawEdge(edge, edges, fastest) {
  const bytes = sum(edge.channels, channel => channel.recent.bytes);
  const messages = sum(edge.channels, channel => channel.recent.messages);
  const queued = sum(edge.channels, channel => channel.queued);
  const full = most(edge.channels, channel => channel.recent.blocked) >= 0.2;
  // Each gap has a bend and a straight run. The label goes on the run, at the end that the edge has
  // to itself.
  const [first, second] = edge.stops;
  const fansOut = edges.some(other => other !== edge && other.from === edge.from);
  const fansIn = second.before.length > 1;
  let path = `M${first.x + BOX.width},${middle(first)}`;
  edge.stops.slice(1).forEach((stop, index) => {
    const start = stop.x - BOX.gap + (index === 0 && fansOut ? 0 : BOX.run);
    const end = start + BOX.gap - BOX.run - 8;
    const bend = (start + end) / 2;
    path += `H${start}C${bend},${middle(edge.stops[index])} ${bend},${middle(stop)} ${end},${middle(stop)}`;
    path += `H${stop === edge.to ? stop.x - 8 : stop.x + BOX.width}`;
  });
  let x = fansOut ? second.x - 6 - BOX.run / 2 : second.x - BOX.gap + BOX.run / 2 + 4;
  let y = middle(fansOut ? second : first);
  if (middle(first) === middle(second) && !fansOut && !fansIn) x = second.x - BOX.gap / 2 - 3;
  // Where neither end is its own, the labels that share a run stand one above the other.
  if (fansOut && fansIn) y += 34 * (second.before.indexOf(first) - (second.before.length - 1) / 2);
  const [tipX, tipY] = [edge.to.x - 1, middle(edge.to)];
  return {
    line: h('g', `edge${full ? ' full' : ''}${messages ? '' : ' still'}`, [
      h('title', {}, edge.name),
      h('path', {d: path, 'stroke-width': 1.2 + 3.3 * Math.sqrt(bytes / (fastest || 1))}),
      h('polygon', {points: `${tipX},${tipY} ${tipX - 9},${tipY - 5.5} ${tipX - 9},${tipY + 5.5}`}),
    ]),
    label: h('g', {class: 'edge', 'text-anchor': 'middle'}, [
      h('text', {x, y: y - 8}, rate(bytes)),
      h('text', {x, y: y + 16, class: full ? 'dim blocked' : 'dim'},
        full || queued > messages ? `${count(queued)} queued` : `${count(messages)} msg/s`),
    ]),
  };
}

function stateOf(replica) {
  return replica.activity === 'stopped' ? 'stopped by signal' : replica.state;
}

function doingOf(replica) {
  const {busy, blocked} = replica.recent;
  if (stateOf(replica) !== 'running') return stateOf(replica);
  if (blocked > busy && blocked >= 0.1) return `blocked ${percent(blocked)}`;
  return `busy ${percent(busy)}`;
}

function drawCell(replica, x, y) {
  const {busy, blocked} = replica.recent;
  const shape = {x, y, width: BOX.cell - 1.5, height: BOX.cell - 1.5, rx: 1};
  const tint = replica.look || (!replica.pid ? '' : blocked > busy ? 'blocked' : 'busy');
  return h('g', {}, [
    h('title', {}, `${replica.name} on ${replica.host}: ${doingOf(replica)}`),
    h('rect', {...shape, class: replica.pid ? 'idle' : 'ended'}),
    tint && h('rect', {...shape, class: tint, opacity: replica.look ? 1 : Math.max(busy, blocked).toFixed(1)}),
  ]);
}

function drawBox(box) {
  const {replicas} = box;
  const first = foremost(replicas);
  const many = replicas.length > 1;
  const cells = !many ? [] : replicas.length <= BOX.mostCells ? replicas :
      [...replicas].sort((a, b) => b.rank - a.rank).slice(0, BOX.mostCells);
  const restarts = sum(replicas, replica => replica.restarts);
  const inner = BOX.width - 24;
  // The figure is one replica's, so that one is named if most of the others are not like it.
  const standsOut = 2 * replicas.filter(replica => first.rank - replica.rank < 0.1).length <= replicas.length;
  const who = many && (first.look || standsOut) ? first.name.replace(box.name + '/', '#') + ' ' : '';
  return h('g', {class: 'device', transform: `translate(${box.x},${box.y})`}, [
    h('title', {}, `${first.name} on ${first.host}: ${doingOf(first)}`),
    h('rect', {class: `box is-${first.look}`, width: BOX.width, height: box.height, rx: 7}),
    h('text', {class: 'name', x: 12, y: 21}, shorten(box.name, many ? 12 : 16)),
    many && h('text', {class: 'dim', x: 12 + inner, y: 21, 'text-anchor': 'end'}, `×${replicas.length}`),
    h('text', {class: `dim ${first.look}`, x: 12, y: 39}, shorten(who + doingOf(first), restarts ? 18 : 22)),
    restarts > 0 && h('text', {class: 'dim bad', x: 12 + inner, y: 39, 'text-anchor': 'end'}, `↻${restarts}`),
    timeBar(12, 47, inner, 7, first.recent),
    cells.map((replica, index) =>
      drawCell(replica, 12 + index % BOX.inARow * BOX.cell, 61 + Math.floor(index / BOX.inARow) * BOX.cell)),
  ]);
}

function graphCard(graph, room) {
  const {width, height} = place(graph);
  // It shrinks a little to fit, and beyond that it scrolls.
  const zoom = Math.max(0.8, Math.min(1.15, room / width));
  const fastest = most(graph.edges, edge => sum(edge.channels, channel => channel.recent.bytes));
  const edges = graph.edges.map(edge => drawEdge(edge, graph.edges, fastest));
  const picture = h('svg', {class: 'graph', viewBox: `0 0 ${width} ${height}`, width: Math.floor(zoom * width), role: 'img',
                            'aria-label': 'The topology'},
                    [edges.map(edge => edge.line), graph.boxes.map(drawBox), edges.map(edge => edge.label)]);
  return card('topology', 'Topology', h('div', 'scroll tall', [picture]), h('div', 'key', [
    swatch('busy', 'busy'), swatch('blocked', 'blocked'), swatch('idle', 'idle'),
    swatch('limit', 'bottleneck'), swatch('bad', 'in trouble')]));
}
