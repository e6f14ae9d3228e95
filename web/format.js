// Numbers, in few characters.

const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
const most = (list, of) => list.reduce((best, item) => Math.max(best, of(item) ?? 0), 0);

function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= step;
  return Number(value.toPrecision(value < 1 ? 2 : 3)) + units[unit];
}

const count = value => scaled(value, 1000, ['', 'k', 'M', 'G', 'T']);
const size = value => scaled(value, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB', ' PiB']);
const rate = value => size(value) + '/s';
const duration = ns => ns === null ? '–' : ns ? scaled(ns, 1000, [' ns', ' µs', ' ms', ' s']) : '0';
const percent = share => Math.round(100 * share) + '%';
const whole = value => value.toLocaleString('en');
const clock = seconds => new Date(1000 * seconds).toTimeString().slice(0, 8);
const shorten = (text, length) =>
  text.length > length ? text.slice(0, length - 7) + '…' + text.slice(-6) : text;

function elapsed(seconds) {
  const two = value => String(Math.floor(value) % 60).padStart(2, '0');
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}
