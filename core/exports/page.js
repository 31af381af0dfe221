// Draws the flame graph and the tables. Whatever comes from the recording is set as text, never as markup.
/* global d3 */
'use strict';

const ROW_HEIGHT = 18;
const NARROWEST_DRAWN = 1; // pixels
const NARROWEST_NAMED = 24;
const COLOURS = {
  program: '#d5dae0',
  perl: '#93d5a0',
  python: '#b4dc84',
  ruby: '#86d6bd',
  native: '#8cc8f0',
  syscall: '#f7cb6b',
  kernel: '#d6aef0',
  'off the CPU': '#f3a8a0',
};

const recording = JSON.parse(d3.select('#recording').text());
const graph = d3.select('#graph');
const root = layOut();
let zoomed = root;

function layOut() {
  const rows = recording.nodes.map(([parent, index, total, self, calls]) =>
    ({ parent, total, self, calls, children: [], ...recording.functions[index] }));
  for (const row of rows.slice(1)) rows[row.parent].children.push(row);
  const tree = d3.hierarchy(rows[0]).each((node) => { node.value = node.data.total; });
  return d3.partition()(tree.sort((a, b) => b.value - a.value));
}

function time(nanoseconds) {
  const [size, unit] = [[1e9, 's'], [1e6, 'ms'], [1e3, 'us']].find(([least]) => nanoseconds >= least) || [1, 'ns'];
  return `${Number((nanoseconds / size).toPrecision(4))} ${unit}`;
}

function share(nanoseconds) {
  return `${time(nanoseconds)}, ${(100 * nanoseconds / Math.max(root.value, 1)).toFixed(1)}%`;
}

function describe({ data }) {
  const calls = data.calls > 0 ? `${data.calls.toLocaleString('en')}\u00d7` : '';
  return [data.name, data.place, `total ${share(data.total)}`, `self ${time(data.self)}`, calls]
    .filter(Boolean).join('  \u00b7  ');
}

function draw() {
  const width = graph.node().clientWidth;
  const scale = width / (zoomed.x1 - zoomed.x0);
  const pixels = (node) => Math.min(width, (node.x1 - node.x0) * scale);
  const shown = [zoomed];
  for (const node of shown) shown.push(...(node.children || []).filter((child) => pixels(child) >= NARROWEST_DRAWN));
  graph.style('height', `${(shown.at(-1).depth + 1) * ROW_HEIGHT}px`)
    .selectAll('div').data([...zoomed.ancestors().slice(1), ...shown]).join('div')
    .classed('above', (node) => node.depth < zoomed.depth)
    .classed('match', (node) => node.matches)
    .style('left', (node) => `${Math.max(0, (node.x0 - zoomed.x0) * scale)}px`)
    .style('top', (node) => `${node.depth * ROW_HEIGHT}px`)
    .style('width', (node) => `${pixels(node)}px`)
    .style('background', (node) => COLOURS[node.data.layer])
    .attr('title', describe)
    .text((node) => (pixels(node) >= NARROWEST_NAMED ? node.data.name : ''));
}

function zoom(node) {
  zoomed = node;
  d3.select('#details').text(describe(zoomed));
  draw();
}

// A match inside another adds nothing to the time.
function search(text) {
  const wanted = text.toLowerCase();
  let total = 0;
  root.eachBefore((node) => {
    node.matches = wanted !== '' && node !== root && node.data.name.toLowerCase().includes(wanted);
    node.covered = node.matches || (node !== root && node.parent.covered);
    if (node.matches && !node.parent.covered) total += node.value;
  });
  d3.select('#matched').text(wanted === '' ? '' : `Matched ${share(total)}`);
  draw();
}

function addTable({ title, numeric, lines }) {
  const section = d3.select('#tables').append('section');
  section.append('h2').text(title);
  const table = section.append('table');
  lines.forEach((line, index) => {
    table.append('tr').selectAll(null).data(line).join(index === 0 ? 'th' : 'td')
      .classed('numeric', (_, column) => numeric[column])
      .text((cell) => cell);
  });
}

function onFrame(type, act) {
  graph.node().addEventListener(type, ({ target }) => {
    if (target !== graph.node()) act(d3.select(target).datum());
  });
}

document.title = recording.summary;
d3.select('h1').text(recording.summary);
d3.select('#licences').text(d3.select('#notices').text());
d3.select('#legend').selectAll('span')
  .data(Object.keys(COLOURS).filter((name) => recording.functions.some(({ layer }) => layer === name))).join('span')
  .style('background', (layer) => COLOURS[layer])
  .text((layer) => layer);
d3.select('#notes').selectAll('li').data(recording.notes).join('li').text((note) => note);
recording.tables.forEach(addTable);
onFrame('click', zoom);
onFrame('mouseover', (node) => d3.select('#details').text(describe(node)));
d3.select('#search').on('input', () => search(d3.select('#search').property('value')));
d3.select('#reset').on('click', () => zoom(root));
window.addEventListener('resize', draw);
zoom(root);
draw(); // A scroll bar may have come, and narrowed the graph.
