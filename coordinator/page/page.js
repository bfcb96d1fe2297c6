// Keeps the controls, the URL and the answers in step.

import { paragraph, shardsView, topView, trendingView } from "./views.js";

const REFRESH_MS = 2000;
const SERIES_KEYS = 20;
const SERIES_STEPS = 40;
const [controls, signIn, notice] = ["controls", "sign-in", "notice"].map((id) => document.getElementById(id));
const state = () => new URLSearchParams(location.search);
let timer;
let pending = new AbortController();

// A count can be too large for a JavaScript number.
const keepDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? context.source : value;

async function ask(path, params, signal) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(params)}`, { headers, signal });
  const answer = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

function show(id, children) {
  const section = document.getElementById(id);
  section.hidden = !children;
  section.querySelector(".body").replaceChildren(...(children ?? []).filter(Boolean));
}

function say(text) {
  notice.hidden = !text;
  if (notice.textContent !== text) notice.textContent = text;
}

function offer(select, values) {
  for (const value of values) {
    if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
  }
}

function fillControls() {
  const { stream, last, where, k, mode, paused } = controls.elements;
  for (const [name, control] of Object.entries({ stream, last, where, k, mode })) {
    const value = state().get(name) ?? "";
    if (value && control.options) offer(control, [value]);
    control.value = value;
  }
  paused.checked = state().has("paused");
}

// Steps of whole hours fit old counts too.
function stepFor({ window: span }, stream) {
  const minutes = (Date.parse(span?.to ?? stream.to) - Date.parse(span?.from ?? stream.from)) / 60_000;
  const isRecent = Date.now() - Date.parse(span?.from ?? stream.from) < 6 * 3_600_000;
  return isRecent ? `${Math.ceil(minutes / SERIES_STEPS)}m` : `${Math.ceil(minutes / 60 / SERIES_STEPS)}h`;
}

async function loadStream(stream, signal) {
  const { last, where, k, mode } = Object.fromEntries(state());
  const conditions = (where ?? "").split(",").map((it) => it.trim()).filter(Boolean);
  const scope = [["allow_partial", "true"], ...conditions.map((it) => ["where", it]), ...(last ? [["last", last]] : [])];
  const question = (name, ...more) => ask(`streams/${encodeURIComponent(stream.name)}/${name}`, [...scope, ...more], signal);
  const size = ["k", k || "10"];
  const isGuess = mode === "one-round";

  const [answer, truth, trends] = await Promise.all([
    question("top", size, ["with_distinct", "true"], ["one_round", String(isGuess)]),
    isGuess && question("top", size),
    last
      ? question("trending").then(trendingView, (error) => [paragraph(error.message)])
      : [paragraph("Choose a window to see what rose against the time before it.")],
  ]);
  const keys = answer.buckets.slice(0, SERIES_KEYS).map(({ key }) => ["key", key]);
  // The answer stands without its series.
  const series = keys.length > 0 && await question("count", ["step", stepFor(answer, stream)], ...keys).catch(() => null);
  signal.throwIfAborted();
  show("top", topView(answer, truth?.exact ? truth : null, series || null));
  show("trending", trends);
  const lacking = answer.shards.failed.map(({ shard }) => shard).join(", ");
  say(lacking && `These counts lack ${lacking}, so they are too low. Bring that back to get exact answers.`);
}

async function load(signal) {
  const [status, listed] = await Promise.allSettled([ask("status", [], signal), ask("streams", { allow_partial: true }, signal)]);
  signal.throwIfAborted();
  show("shards", status.value && shardsView(status.value));
  if (listed.reason) throw listed.reason;
  const { streams } = listed.value;
  offer(controls.elements.stream, streams.map(({ name }) => name));
  const name = state().get("stream") ?? streams[0]?.name;
  if (!name) {
    throw new Error(`There are no streams yet. Write some keys, one to a line:\ncurl --data-binary @keys.txt ${new URL("v1/streams/first/events", location)}`);
  }
  const stream = streams.find((it) => it.name === name) ?? { name, labels: [] };
  controls.elements.stream.value = name;
  controls.elements.where.placeholder = stream.labels.map((label) => `${label}=…`).join(", ") || "this stream has none";
  await loadStream(stream, signal);
}

function explain(error) {
  if (error.status === 401) return "This server needs a token. Enter its read token.";
  if (error.status === 404) return `${error.message}.\nChoose another stream above.`;
  if (error instanceof TypeError || error instanceof SyntaxError) return "The server does not answer. Check that it is running; this page keeps trying.";
  return error.message;
}

async function refresh() {
  clearTimeout(timer);
  pending.abort();
  const { signal } = (pending = new AbortController());
  try {
    await load(signal);
    signIn.hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    ["top", "trending"].forEach((id) => show(id, null));
    say(explain(error));
    signIn.hidden = error.status !== 401;
  }
  if (!state().has("paused") && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

function applyControls(event) {
  event.preventDefault();
  const search = `?${new URLSearchParams([...new FormData(controls)].filter(([, value]) => value))}`;
  if (search !== location.search) history.pushState(null, "", search);
  refresh();
}

controls.addEventListener("change", applyControls);
controls.addEventListener("submit", applyControls);
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", signIn.elements.token.value.trim());
  signIn.reset();
  refresh();
});
addEventListener("popstate", () => {
  fillControls();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || state().has("paused") || refresh());
fillControls();
refresh();
