const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const unknown = '–';

export function count(n) {
  if (!Number.isFinite(n)) return unknown;
  if (n >= 100_000) return compact.format(n);
  return n < 10 && !Number.isInteger(n) ? n.toFixed(1) : whole.format(n);
}

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${count(n / 1024 ** power)} ${units[power]}`;
}

export const percent = share => `${Math.floor(share * 100)}%`;

export const time = at => `${new Date(at).toISOString().replace('T', ' ').replace(/\.\d+Z$/, '')} UTC`;

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export function duration(ms) {
  const [size, unit] = [[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'min']].find(([size]) => ms >= 2 * size) ?? [1000, 's'];
  return ms < 1000 ? `${whole.format(Math.max(ms, 0))} ms` : `${whole.format(ms / size)} ${unit}`;
}

// ago goes by the clock of the instance that has reported the moment, since the browser's may differ.
export const ago = (at, report) => report.at - at < 1000 ? 'just now' : `${duration(report.at - at)} ago`;

// some names the first few of a list.
export const some = (names, most = 3) => names.length <= most ? names.join(', ') : `${names.slice(0, most).join(', ')} and ${names.length - most} more`;
