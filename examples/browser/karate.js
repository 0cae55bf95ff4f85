const HUES = [210, 30];
const svg = document.querySelector("svg");
const status = document.querySelector("#status");

const { classes, edges, positions } = await (await fetch("karate.json")).json();
const session = await ort.InferenceSession.create("karate.onnx");
const count = positions.length;
const oneHot = Float32Array.from({ length: count * count }, (_, i) => i % (count + 1) === 0);
let chosen = null;

function draw(tag, attributes, parent) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const lines = draw("g", {}, svg);
const members = positions.map(([x, y], node) => {
  const place = { id: `node-${node}`, transform: `translate(${x} ${y})` };
  const member = draw("g", { ...place, tabindex: 0, role: "button" }, svg);
  draw("circle", { r: 0.042 }, member);
  draw("text", {}, member).textContent = node;
  member.onclick = () => choose(node);
  member.onkeydown = (event) => event.key === "Enter" && choose(node);
  return member;
});

async function predict() {
  // The file takes each friendship in both directions: all the sources, then all the targets.
  const directed = edges.flatMap(([u, v]) => [[u, v], [v, u]]);
  const ids = [0, 1].flatMap((end) => directed.map((edge) => BigInt(edge[end])));
  const { output } = await session.run({
    x: new ort.Tensor("float32", oneHot, [count, count]),
    edge_index: new ort.Tensor("int64", BigInt64Array.from(ids), [2, directed.length]),
  });
  return members.map((_, node) => output.data.subarray(2 * node, 2 * node + 2));
}

async function update() {
  const scores = await predict();
  lines.replaceChildren();
  for (const [[x1, y1], [x2, y2]] of edges.map((edge) => edge.map((node) => positions[node]))) {
    draw("line", { x1, y1, x2, y2 }, lines);
  }
  const sizes = [0, 0];
  scores.forEach(([first, second], node) => {
    const label = Number(second > first);
    const lightness = 92 - 32 * Math.tanh(Math.abs(second - first) / 2);
    members[node].firstChild.setAttribute("fill", `hsl(${HUES[label]} 90% ${lightness}%)`);
    members[node].setAttribute("aria-label", `Member ${node}: ${classes[label]}`);
    members[node].dataset.scores = `${first} ${second}`;
    sizes[label] += 1;
  });
  status.textContent =
    `${edges.length} friendships. ${classes[0]} (blue): ${sizes[0]}, ${classes[1]} (orange): ${sizes[1]}.`;
}

async function choose(node) {
  const other = chosen;
  chosen = other === null ? node : null;
  members.forEach((member, each) => member.classList.toggle("chosen", each === chosen));
  if (other === null || other === node) return;
  const position = edges.findIndex((edge) => edge.includes(node) && edge.includes(other));
  if (position < 0) edges.push([other, node]);
  else edges.splice(position, 1);
  await update();
}

await update();
