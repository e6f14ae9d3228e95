// Asks the server for news each second, and puts the page together.

const MOST_POINTS = 600;
const page = document.getElementById('page');
const view = {status: null, log: [], history: [], opened: new Set(), cursor: null, heard: 0,
              plotWidth: 300, fullWidth: 1000, silent: false};

function phaseOf(status) {
  const some = state => status.devices.some(replica => replica.state === state);
  if (some('draining')) return 'draining';
  if (status.paused) return 'paused';
  if (status.numbered_runs && some('running')) return status.run?.state ?? 'no run yet';
  return some('running') ? 'running' : some('starting') ? 'starting' : 'ending';
}

function headOf(status) {
  const total = (value, label, look) => h('span', '', [h('b', value ? look : '', whole(value)), h('span', '', label)]);
  const phase = view.silent ? 'no answer' : phaseOf(status);
  const lost = status.hosts.filter(host => host.lost).length;
  const builds = status.frames.complete + status.frames.incomplete > 0;
  const plural = (number, noun) => `${number} ${noun}${number === 1 ? '' : 's'}`;
  return h('header', '', [
    h('h1', '', status.domain),
    h('span', `pill ${view.silent ? 'bad' : phase === 'running' ? 'good' : 'dim'}`,
      status.run ? `run ${status.run.number}: ${phase}` : phase),
    h('span', 'dim', `${elapsed(status.seconds)} · ${plural(status.devices.length, 'replica')} on ${plural(status.hosts.length, 'host')}`),
    h('div', 'totals', [
      status.run && h('span', '', 'In all runs:'),
      builds && [total(status.frames.complete, 'complete frames', ''), total(status.frames.incomplete, 'incomplete', 'limit')],
      total(status.dropped, 'dropped', 'limit'), total(status.lost, 'lost', 'bad'),
      status.datagrams.kernel_drops > 0 && total(status.datagrams.kernel_drops, 'dropped by the kernel', 'bad'),
      total(status.restarts, status.restarts === 1 ? 'restart' : 'restarts', 'limit'),
      lost > 0 && total(lost, 'hosts lost', 'bad')]),
  ]);
}

function verdictsOf(status) {
  const verdict = (look, lead, text) => h('div', `verdict ${look}`, [h('b', '', lead + ' '), h('span', '', text)]);
  const leads = {stuck: 'Stuck:', stopped: 'Stopped:', deadlock: 'Deadlock:'};
  const troubles = status.troubles.slice(0, 4).map(trouble => verdict('bad', leads[trouble.kind], trouble.text));
  const more = status.troubles.length - troubles.length;
  return h('div', {class: 'verdicts', id: 'verdicts'}, [
    view.silent && verdict('bad', 'No news', `since ${clock(view.heard)}: the run has ended, or is out of reach. This is the last that it said.`),
    troubles,
    more > 0 && verdict('bad', `${more} more`, 'are marked below.'),
    status.bottleneck ? verdict('limit', `Bottleneck: ${status.bottleneck},`, status.bottleneck_reason)
                      : verdict('dim', 'No bottleneck:', 'no data is meant to be flowing.'),
  ]);
}

function draw() {
  const {status} = view;
  if (!status) return patch(page, [h('div', 'dim', 'Waiting for the run…')]);
  const graph = fold(status);
  document.title = `${view.silent || status.troubles.length ? '⚠ ' : ''}${status.domain} · Tailrace`;
  page.classList.toggle('stale', view.silent);
  view.fullWidth = page.clientWidth - 30;
  // Twice, if the plots turn out to have another width than they were drawn for.
  for (let pass = 0; pass < 2; ++pass) {
    patch(page, [
      headOf(status), verdictsOf(status), graphCard(graph, view.fullWidth), plotCards(graph, view), limitsCard(view),
      h('div', 'row pair', [devicesCard(status, graph, view.opened), channelsCard(graph, view.opened)]),
      h('div', 'row pair', [missingCard(status), logCard(view.log)]),
    ]);
    const width = page.querySelector('.plot').clientWidth;
    if (width === view.plotWidth) break;
    view.plotWidth = width;
  }
}

async function fetchNews() {
  const response = await fetch(`news?after=${view.history.at(-1)?.number ?? 0}`, {signal: AbortSignal.timeout(30000)});
  const news = await response.json();
  if (view.status && (news.status.pid !== view.status.pid || news.status.seconds < view.status.seconds)) {
    // Another run has the port now.
    Object.assign(view, {status: null, history: []});
    return fetchNews();
  }
  if (news.history.length) view.heard = Date.now() / 1000;
  Object.assign(view, {status: news.status, log: news.log, history: view.history.concat(news.history).slice(-MOST_POINTS)});
}

async function poll() {
  const answered = await fetchNews().then(() => true, () => false);
  // The server outlasts a supervisor that has been stopped, and then has nothing new to say.
  const interval = 1 + Math.floor((view.status?.hosts.length ?? 0) / 250);
  view.silent = !answered || Date.now() / 1000 - view.heard > 6 * interval;
  setTimeout(poll, 1000);
  draw();
}

page.addEventListener('click', event => {
  const id = event.target.dataset.opens;
  if (id === undefined) return;
  if (!view.opened.delete(id)) view.opened.add(id);
  draw();
});
page.addEventListener('pointermove', event => {
  const frame = event.target.closest('.plot')?.getBoundingClientRect();
  const share = frame ? (event.clientX - frame.left - PLOT.left) / (frame.width - PLOT.left) : -1;
  if (share < 0 && view.cursor === null) return;
  view.cursor = share < 0 ? null : share;
  draw();
});
window.addEventListener('resize', draw);
draw();
poll();
