const HUES = [210, 30];
const RADIUS = 0.11;
const SUGGESTED = [2, 33];
const [svg, status, suggest, reset] =
  ["svg", "#status", "#suggest", "#reset"].map((selector) => document.querySelector(selector));

async function fetched(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} gave status ${response.status}`);
  return response;
}

/** The two scores of each of `count` members, whose friendships are `edges`. */
async function predict(session, count, edges) {
  const oneHot = Float32Array.from({ length: count * count }, (_, i) => i % (count + 1) === 0);
  // The file takes each friendship in both directions: all the sources, then all the targets.
  const directed = edges.flatMap(([u, v]) => [[u, v], [v, u]]);
  const ids = [0, 1].flatMap((end) => directed.map((edge) => BigInt(edge[end])));
  const { output } = await session.run({
    x: new ort.Tensor("float32", oneHot, [count, count]),
    edge_index: new ort.Tensor("int64", BigInt64Array.from(ids), [2, directed.length]),
  });
  return Array.from({ length: count }, (_, node) => output.data.subarray(2 * node, 2 * node + 2));
}

function draw(tag, attributes, parent) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const joining = (u, v) => (edge) => edge.includes(u) && edge.includes(v);

async function start() {
  const { classes, edges: original, positions } = await (await fetched("karate.json")).json();
  const file = await (await fetched("karate.onnx")).arrayBuffer();
  const session = await ort.InferenceSession.create(file);
  let edges = original;
  let labels = null;
  let chosen = null;
  let pending = Promise.resolve(); // A session runs one call at a time.

  const lines = draw("g", {}, svg);
  const members = positions.map(([x, y], node) => {
    const place = { id: `node-${node}`, transform: `translate(${x} ${y})` };
    const member = draw("g", { ...place, tabindex: 0, role: "button" }, svg);
    draw("circle", { r: RADIUS }, member);
    draw("text", {}, member).textContent = node;
    member.addEventListener("click", () => choose(node));
    member.addEventListener("keydown", (event) => {
      if (event.key === "Escape") mark(null);
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault(); // Space would scroll the page.
      choose(node);
    });
    return member;
  });

  function mark(node) {
    chosen = node;
    members.forEach((member, each) => member.setAttribute("aria-pressed", each === node));
  }

  function choose(node) {
    if (chosen === null) mark(node);
    else if (chosen === node) mark(null);
    else toggle(chosen, node);
  }

  function toggle(u, v) {
    const others = edges.filter((edge) => !joining(u, v)(edge));
    if (others.length < edges.length) change(others, `${u} and ${v} are no longer friends.`);
    else change([...edges, [u, v]], `${u} and ${v} are now friends.`);
  }

  function change(next, action) {
    edges = next;
    mark(null);
    pending = pending.then(() => show(next, action)).catch((error) => fail(error.message ?? error));
  }

  async function show(shown, action) {
    const scores = await predict(session, members.length, shown);
    const now = scores.map(([first, second]) => Number(second > first));
    const moved = [...now.keys()].filter((node) => labels && labels[node] !== now[node]);
    lines.replaceChildren();
    for (const [u, v] of shown) {
      const [[x1, y1], [x2, y2]] = [positions[u], positions[v]];
      draw("line", { x1, y1, x2, y2, class: original.some(joining(u, v)) ? "" : "added" }, lines);
    }
    scores.forEach(([first, second], node) => {
      const lightness = 92 - 32 * Math.tanh(Math.abs(second - first) / 2);
      members[node].firstChild.setAttribute("fill", `hsl(${HUES[now[node]]} 90% ${lightness}%)`);
      members[node].setAttribute("aria-label", `Member ${node}: ${classes[now[node]]}`);
      members[node].classList.toggle("moved", moved.includes(node));
      members[node].dataset.scores = `${first} ${second}`;
    });
    const moves = moved.map((node) => `${node} moves to ${classes[now[node]]}`).join(", ");
    const [blue, orange] = [0, 1].map((club) => now.filter((label) => label === club).length);
    status.textContent =
      (labels ? `${action} ${moves || "Nobody changes club"}. ` : "") +
      `${shown.length} friendships. ${classes[0]} (blue): ${blue}, ${classes[1]} (orange): ${orange}.`;
    labels = now;
  }

  suggest.addEventListener("click", () => toggle(...SUGGESTED));
  reset.addEventListener("click", () => change(original, "The friendships are as they were."));
  suggest.disabled = reset.disabled = false;
  change(original);
}

start().catch((error) => fail(error.message ?? error));
