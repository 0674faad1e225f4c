// Text for numbers, images and findings.

export const STATE_NAMES = {unreviewed: 'Unreviewed', accepted: 'Accepted', rejected: 'Rejected'};
export const CONDITIONS = {
  'defects': {name: 'Defect', className: 'defect'},
  'no insulator seen': {name: 'No insulator seen', className: 'unknown'},
  'not inspected': {name: 'Not inspected for defects', className: 'unknown'},
  'no defect seen': {name: 'No defect seen', className: 'no-defect'},
};

const NUMBER_FORMAT = new Intl.NumberFormat('en-US');

export const formatNumber = (number) => NUMBER_FORMAT.format(number);
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
export const formatScore = ({score}) => score?.toFixed(2) ?? 'drawn';

export function formatPosition({camera_position: {latitude, longitude}}) {
  return `${latitude.toFixed(6)}, ${longitude.toFixed(6)}`;
}

export function formatImageName({image, time}) {
  return time === undefined ? image : `${image} at ${time.toFixed(1)} s`;
}

/** Format `[label, count]` pairs. */
export function formatClassCounts(counts) {
  return counts.map(([label, count]) => `${formatNumber(count)}\u00a0×\u00a0${label}`).join(', ');
}

export function countByLabel(findings) {
  return [...Map.groupBy(findings, ({label}) => label)].map(([label, {length}]) => [label, length]);
}
