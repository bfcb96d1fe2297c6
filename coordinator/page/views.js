// From answers to elements. Keys only ever become text nodes.

const grouped = new Intl.NumberFormat("en").format;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const paragraph = (text, className = "quiet") => element("p", className, text);

// Each column is a heading and a class.
function table(columns, rows) {
  const row = (tag, cells) =>
    element("tr", "", ...columns.map(([, kind], at) => element(tag, kind, ...[cells[at]].flat())));
  return element("table", "",
    element("thead", "", row("th", columns.map(([heading]) => heading))),
    element("tbody", "", ...rows.map((cells) => row("td", cells))));
}

const keyOf = (bucket) => element("bdi", "", bucket.key_parts?.join(" · ") ?? bucket.key);

// The pale end reaches to the upper bound.
function bar(bucket, highest) {
  const doubt = Number(bucket.upper_bound ?? bucket.doc_count) - Number(bucket.doc_count);
  return element("div", "bar", ...[Number(bucket.doc_count), doubt].map((count) => {
    const part = element("span", "");
    part.style.width = `${(100 * count) / highest}%`;
    return part;
  }));
}

function sparkline(series) {
  const counts = series.map((point) => Number(point.doc_count));
  const highest = Math.max(1, ...counts);
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const heights = counts.length > 1 ? counts : [0, ...counts];
  svg.setAttribute("viewBox", `0 -1 ${Math.max(1, heights.length - 1)} 22`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", `counts over time: ${counts.join(", ")}`);
  line.setAttribute("points", heights.map((count, at) => `${at},${20 - (20 * count) / highest}`).join(" "));
  svg.append(line);
  return svg;
}

// What the guess has wrong about one key, given the exact answer.
// Under writes the two are of different moments, so a proven count is not held against it.
function fault(bucket, truth) {
  const real = truth.buckets.find(({ key }) => key === bucket.key);
  if (!real) return !bucket.certain && "not really in the top";
  return bucket.upper_bound !== bucket.doc_count && real.doc_count !== bucket.doc_count && `really ${grouped(real.doc_count)}`;
}

function ranking(answer, truth, series) {
  const highest = Math.max(...answer.buckets.map((it) => Number(it.upper_bound ?? it.doc_count)));
  const rows = answer.buckets.map((bucket, at) => {
    const isOpen = bucket.upper_bound != null && bucket.upper_bound !== bucket.doc_count;
    const wrong = truth && fault(bucket, truth);
    const points = series?.buckets[at]?.series;
    return [
      String(at + 1),
      [keyOf(bucket), wrong && element("small", "wrong", ` ${wrong}`), bar(bucket, highest)],
      [element("span", "count", grouped(bucket.doc_count)), isOpen && element("small", "quiet", `up to ${grouped(bucket.upper_bound)}`)],
      points && sparkline(points),
    ];
  });
  const columns = [["#", "number quiet"], ["Key", "key"], ["Count", "number"], ["Over time", ""]];
  const missed = truth?.buckets.filter(({ key }) => !answer.buckets.some((it) => it.key === key)) ?? [];
  return [
    table(columns.slice(0, series ? 4 : 3), rows),
    ...missed.map((it) => element("p", "wrong missed", "One round misses ", keyOf(it), `, which has ${grouped(it.doc_count)}.`)),
    truth && !answer.buckets.some((it) => fault(it, truth)) && paragraph("One round has every key and count right this time.", "good"),
  ];
}

function inGroups(answer, view) {
  if (!answer.groups) return view(answer);
  return answer.groups.flatMap((group, at) => [element("h3", "", `${answer.by} = ${group.value}`), ...view(group, at)]);
}

export function topView(answer, truth, series) {
  const { distinct, window: span } = answer;
  if (Number(answer.total) === 0) {
    const data = span?.data_from ? ` The data runs from ${span.data_from} to ${span.data_to}.` : "";
    return [paragraph(`No events match.${data} Choose a longer window or fewer labels, or write some events.`)];
  }
  const facts = [
    `total ${grouped(answer.total)}`,
    distinct && `about ${grouped(distinct.estimate)} different keys`,
    `${answer.rounds} ${answer.rounds > 1 ? "rounds" : "round"}`,
    !answer.exact && answer.omitted_upper_bound != null && `a key not shown may have ${grouped(answer.omitted_upper_bound)}`,
    span?.widened && `widened to start at ${span.from}`,
    span?.expired && `counts before ${span.from} have expired`,
  ];
  const verdict = element("strong", answer.exact ? "good" : "wrong", answer.exact ? "Exact" : "Not exact");
  return [
    element("p", "quiet summary", verdict, ...facts.filter(Boolean).map((fact) => ` · ${fact}`)),
    ...inGroups(answer, (group, at) => ranking(group, at === undefined ? truth : truth?.groups[at], series)),
  ];
}

export function trendingView(answer) {
  const columns = [["Key", "key"], ["Now", "number"], ["Before", "number"], ["Score", "number"]];
  const row = (it) => [keyOf(it), grouped(it.doc_count), grouped(it.baseline_count), it.score.toFixed(1)];
  return inGroups(answer, ({ buckets }) =>
    [buckets.length ? table(columns, buckets.map(row)) : paragraph("Nothing has risen more than chance explains.")]);
}

export function shardsView(status) {
  const state = (shard) => element("span", shard.error ? "wrong" : "good", !shard.up ? "down" : shard.error ? "read-only" : "up");
  const row = (shard) => [shard.shard.replace(/^https?:\/\//, ""), state(shard), shard.up && grouped(shard.total), shard.last_write && new Date(shard.last_write).toLocaleTimeString()];
  const errors = [status.error, ...status.shards.map((shard) => shard.error)].filter(Boolean);
  return [
    table([["Shard", "key"], ["State", ""], ["Weight", "number"], ["Last write", "number"]], status.shards.map(row)),
    ...errors.map((error) => paragraph(error, "wrong")),
  ];
}
