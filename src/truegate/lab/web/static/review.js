"use strict";
// Shows one answer at a time, and saves its label. It builds on lab.js and forms.js.
//
// A label stays in the browser's storage until the lab has it, so a stall, a failure or leaving
// the page loses none. Only its position and its word are kept there.

const RETRY_MS = 2000;
const review = document.querySelector(".review");
const answers = [...review.querySelectorAll("article")];
const dots = [...review.querySelectorAll(".dots i")];
const route = review.dataset.labels;
const prefix = `label ${route} `;
const given = []; // Each answer that was labelled here, with the label that it had before.
let [current, sending, retry] = [0, false, null];

function unsaved() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix))
    .map((key) => ({ position: Number(key.slice(prefix.length)), label: localStorage[key] || null }));
}

function show(index = current) {
  current = Math.min(Math.max(index, 0), answers.length - 1);
  answers.forEach((answer, at) => {
    answer.hidden = at !== current;
    dots[at].className = `${answer.dataset.label} ${at === current ? "current" : ""}`;
  });
  const { label } = answers[current].dataset;
  const labelled = answers.filter((answer) => answer.dataset.label).length;
  const waiting = unsaved().length;
  review.querySelector("[role=status]").textContent =
    `Answer ${current + 1} of ${answers.length}${label ? `: labelled ${label}` : ""}`;
  review.querySelector(".tally").textContent =
    `${labelled} labelled, ${waiting ? `${waiting} not saved yet` : "all saved"}`;
  review.querySelector(".finished").hidden = waiting > 0 || labelled < answers.length;
  document.querySelector("#calibrate button").disabled = waiting > 0;
}

// One request at a time, so that the last key stands.
async function save() {
  clearTimeout(retry);
  const labels = unsaved().slice(0, 1000);
  if (sending || !labels.length) return;
  sending = true;
  try {
    await ask(`PUT ${route}`, { labels }, { keepalive: true });
    for (const { position, label } of labels) {
      if (localStorage[prefix + position] === (label ?? "")) localStorage.removeItem(prefix + position);
    }
    say(review, "");
    retry = setTimeout(save);
  } catch (error) {
    say(review, `Some labels are not saved yet. They are kept in this browser, and sent again. ${error.message}`);
    retry = setTimeout(save, RETRY_MS);
  }
  sending = false;
  show();
}

function setLabel(answer, word) {
  answer.dataset.label = word;
  localStorage.setItem(prefix + answer.dataset.position, word);
  forgetResults();
  save();
}

const firstUnlabelled = () => answers.findIndex((answer) => !answer.dataset.label);

function label(word) {
  given.push([current, answers[current].dataset.label]);
  setLabel(answers[current], word);
  const isLast = current === answers.length - 1;
  show(isLast && firstUnlabelled() >= 0 ? firstUnlabelled() : current + 1);
}

// Takes back the last key, and shows its answer. With none to take back, clears the one in view.
function undo() {
  const [index, before] = given.pop() ?? [current, ""];
  if (answers[index].dataset.label !== before) setLabel(answers[index], before);
  show(index);
}

const KEYS = {
  p: () => label("pass"),
  f: () => label("fail"),
  u: undo,
  arrowleft: () => show(current - 1),
  arrowright: () => show(current + 1),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, textarea, input:not([type=checkbox], [type=file])");
  const held = event.repeat && event.key.length === 1;
  if (!(typing || held || event.ctrlKey || event.metaKey || event.altKey)) {
    KEYS[event.key.toLowerCase()]?.();
  }
});
for (const button of review.querySelectorAll("[data-key]")) {
  button.addEventListener("click", KEYS[button.dataset.key]);
}
dots.forEach((dot, at) => dot.addEventListener("click", () => show(at)));

addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());
// Those that waited behind a stalled request go now. They are sent again when Review next opens.
addEventListener("pagehide", () => {
  const labels = unsaved().slice(0, 1000);
  if (labels.length) ask(`PUT ${route}`, { labels }, { keepalive: true }).catch(() => {});
});

document.querySelector("#label-file").addEventListener("change", async ({ target }) => {
  if (!target.files.length) return;
  try {
    const file = await readFile(target);
    if (!confirm(`Import ${file.name}? Its labels replace those that the same answers have.`)) return;
    await ask(`POST ${route}`, { file });
    location.reload();
  } catch (error) {
    Object.assign(document.querySelector("#import-problem"), { hidden: false, textContent: error.message });
  }
});

for (const answer of answers) {
  answer.dataset.label = localStorage.getItem(prefix + answer.dataset.position) ?? answer.dataset.label;
}
show(firstUnlabelled());
save();
