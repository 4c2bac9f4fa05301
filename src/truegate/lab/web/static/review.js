"use strict";
// Shows one answer at a time, and saves its label. `ask` is lab.js's.

const review = document.querySelector(".review");
const answers = [...review.querySelectorAll("article")];
const dots = [...review.querySelectorAll(".dots i")];
let current = Math.max(answers.findIndex((answer) => !answer.dataset.label), 0);
let saving = Promise.resolve();

function show(index) {
  current = Math.min(Math.max(index, 0), answers.length - 1);
  answers.forEach((answer, at) => {
    answer.hidden = at !== current;
    dots[at].className = `${answer.dataset.label} ${at === current ? "current" : ""}`;
  });
  const { label } = answers[current].dataset;
  const labelled = answers.filter((answer) => answer.dataset.label).length;
  review.querySelector("[role=status]").textContent =
    `Answer ${current + 1} of ${answers.length}${label ? `: labelled ${label}` : ""}`;
  review.querySelector(".tally").textContent = `${labelled} labelled`;
}

// In turn, so that the last key stands. A label counts as given only once it is saved.
function label(word) {
  const [answer, alert] = [answers[current], review.querySelector("[role=alert]")];
  saving = saving.then(async () => {
    try {
      await ask(`PUT ${review.dataset.labels}${answer.dataset.position}`, { label: word });
      answer.dataset.label = word ?? "";
      show(current);
    } catch (error) {
      Object.assign(alert, { hidden: false, textContent: `A label was not saved. ${error.message}` });
      show(answers.indexOf(answer));
    }
  });
  alert.hidden = true;
  if (word) show(current + 1);
}

const KEYS = {
  p: () => label("pass"),
  f: () => label("fail"),
  u: () => label(null),
  arrowleft: () => show(current - 1),
  arrowright: () => show(current + 1),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, input, textarea");
  const held = event.repeat && event.key.length === 1;
  if (!(typing || held || event.ctrlKey || event.metaKey || event.altKey)) {
    KEYS[event.key.toLowerCase()]?.();
  }
});
for (const button of review.querySelectorAll("[data-key]")) {
  button.addEventListener("click", KEYS[button.dataset.key]);
}
dots.forEach((dot, at) => dot.addEventListener("click", () => show(at)));
show(current);
