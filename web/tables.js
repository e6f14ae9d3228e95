// The tables and the log. A row that stands for several opens at a click.

const MOST_ROWS = 1100;

/// A column is a heading, and a function of the items that a row stands for. The first `words` of
/// them are set to the left.
function foldingTable(columns, words, groups, opened) {
  const align = index => index < words ? 'word' : '';
  const row = (label, items, look) => h('tr', look, [
    h('td', 'word', [label]),
    columns.slice(1).map(([, of], index) => {
      const content = of(items);
      return h('td', align(index + 1), typeof content === 'string' ? content : [content]);
    })]);
  const rows = groups.flatMap(({id, name, items, nameOf, lookOf}) => {
    if (items.length === 1) return row(h('span', '', nameOf(items[0])), items, lookOf(items));
    const open = opened.has(id);
    const button = h('button', {'data-opens': id, 'aria-expanded': open}, `${open ? '▾' : '▸'} ${name} ×${items.length}`);
    // What is wrong shows even while the rest is folded away.
    const listed = open ? items : items.filter(item => lookOf([item])).slice(0, 5);
    return [row(button, items, open || listed.length ? '' : lookOf(items)),
            ...listed.slice(0, MOST_ROWS).map(item => row(h('span', '', nameOf(item)), [item], `member ${lookOf([item])}`))];
  });
  return h('div', 'scroll', [h('table', '', [
    h('thead', '', [h('tr', '', columns.map(([title], index) => h('th', align(index), title)))]),
    h('tbody', '', rows)])]);
}

function commonest(list, what) {
  const groups = [...groupBy(list, item => item)].sort((a, b) => b[1].length - a[1].length);
  return groups.length === 1 ? groups[0][0] : what(groups);
}

function devicesCard(status, graph, opened) {
  const total = (format, of) => replicas => format(sum(replicas, of));
  const mean = (replicas, key) => sum(replicas, replica => replica.recent[key]) / replicas.length;
  const bar = replicas => h('svg', {width: 102, height: 12}, [
    timeBar(0, 3, 60, 7, {busy: mean(replicas, 'busy'), blocked: mean(replicas, 'blocked')}),
    h('text', {x: 102, y: 11, 'text-anchor': 'end'}, percent(mean(replicas, 'busy')))]);
  const ifAny = ([title, of, format = total(count, of)]) => status.devices.some(of) && [title, format];
  const columns = [
    ['device'],
    ['state', replicas => commonest(replicas.map(stateOf), ([[state, some]]) => `${some.length} ${state}`)],
    status.hosts.length > 1 &&
        ['host', replicas => commonest(replicas.map(replica => replica.host), hosts => `${hosts.length} hosts`)],
    ['busy', bar],
    ['in/s', total(count, replica => replica.recent.messages_in)],
    ['out/s', total(count, replica => replica.recent.messages_out)],
    ['held', total(size, replica => replica.bytes_held)],
    ['lent', total(size, replica => replica.bytes_lent)],
    ['restarts', total(count, replica => replica.restarts)],
    ...RARE_FIGURES.map(ifAny),
  ].filter(Boolean);
  const groups = graph.boxes.map(box => ({
    id: box.id, name: box.name, items: box.replicas,
    nameOf: replica => replica.name, lookOf: replicas => foremost(replicas).look}));
  return card('devices', 'Devices', foldingTable(columns, status.hosts.length > 1 ? 3 : 2, groups, opened));
}

/// These get a column only once some replica has one.
const RARE_FIGURES = [
  ...['lost', 'dropped', 'repeats', 'set_aside', 'late_parts', 'unexpected_parts', 'out_of_order']
      .map(key => [key.replaceAll('_', ' '), replica => replica[key]]),
  ...['kernel_drops', 'missing', 'malformed', 'truncated', 'repeated', 'late', 'stray']
      .map(key => [key.replaceAll('_', ' '), replica => replica.datagrams[key]]),
];

function channelsCard(graph, opened) {
  const total = (format, of) => channels => format(sum(channels, of));
  const latency = key => channels => duration(most(channels, channel => channel.recent.latency[key]) || null);
  const ifAny = (title, key) => graph.edges.some(edge => edge.channels.some(channel => channel[key])) &&
                                [title, total(count, channel => channel[key])];
  const columns = [
    ['channel'],
    ['msg/s', total(count, channel => channel.recent.messages)],
    ['rate', total(rate, channel => channel.recent.bytes)],
    ['queued', total(count, channel => channel.queued)],
    ['lent', total(size, channel => channel.bytes_lent)],
    ['blocked', channels => percent(most(channels, channel => channel.recent.blocked))],
    ['p50', latency('p50_ns')],
    ['p99', latency('p99_ns')],
    ifAny('dropped', 'dropped'), ifAny('repeats', 'repeats'), ifAny('clocks disagree', 'early_samples'),
  ].filter(Boolean);
  const groups = graph.edges.map(edge => ({
    id: edge.id, name: edge.name, items: edge.channels, lookOf: () => '',
    nameOf: channel => `${channel.from.replace(/\.out$/, '')} → ${channel.to.replace(/\.in$/, '')}`}));
  return card('channels', 'Channels', foldingTable(columns, 1, groups, opened));
}

function missingCard(status) {
  const worst = most(status.missing, entry => entry.frames);
  const rows = [...status.missing].sort((a, b) => b.frames - a.frames).map(entry => h('tr', '', [
    h('td', 'word', entry.source === null ? 'other sources' : `source ${entry.source}`),
    h('td', 'word', entry.device),
    h('td', 'word', [h('svg', {width: 200, height: 8}, [
      h('rect', {class: 'bad', width: Math.max(200 * entry.frames / worst, 1), height: 8})])]),
    h('td', '', whole(entry.frames))]));
  const heading = h('tr', '', [h('th', 'word', 'missing'), h('th', 'word', 'at'), h('th', '', ''), h('th', '', 'frames')]);
  return card('missing', 'Incomplete frames, by missing source', !rows.length ? h('div', 'dim', 'None.') :
      h('div', 'scroll', [h('table', '', [h('thead', '', [heading]), h('tbody', '', rows.slice(0, MOST_ROWS))])]));
}

function logCard(log) {
  const lines = [...log].reverse().map(({time, text}) => h('div', '', [
    h('span', 'dim', clock(time)), h('span', 'text', text)]));
  return card('log', 'Log, newest first', h('div', 'scroll log', lines));
}
