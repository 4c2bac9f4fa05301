"use strict";
// The one way in which forms are sent, show a failure, stay current and keep a draft.
//
// On a form or its button: data-api is a method and a path, data-fields the fields to send if not
// all, data-then where to go next (else the page loads again), data-into where to put the reply,
// and data-confirm a question to ask first. data-live is asked whenever a field of data-watch
// changes. A textarea with data-draft outlasts a reload, so cases and inputs never have that.

const PAUSE_MS = 250;

// A file is read when it is chosen, so that what is sent is what was previewed.
const chosenFiles = new WeakMap();

async function readFile(field) {
  const [file] = field.files;
  field.value = ""; // Or choosing it again, once it is mended, would be no change.
  if (file.size > Number(field.dataset.most)) {
    throw new Error(`${file.name} is over the limit of ${field.dataset.most / 2 ** 20} MiB. Split it.`);
  }
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
  return { name: file.name, base64: reader.result.split(",")[1] ?? "" };
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("The input is not valid JSON. Mend it, or do not read it as JSON.");
  }
}

// Undefined leaves the field out.
function valueOf(field) {
  const { as, jsonIf } = field.dataset;
  if (field.type === "file") return chosenFiles.get(field);
  if (field.type === "checkbox" && !as) return field.checked;
  if (["checkbox", "radio"].includes(field.type) && !field.checked) return undefined;
  if (jsonIf && document.querySelector(jsonIf).checked) return parsed(field.value);
  if (field.value === "" && as !== "text") return undefined;
  if (as === "percent") return Number((field.value / 100).toPrecision(12));
  if (field.type === "number") return field.valueAsNumber;
  return as === "json" ? JSON.parse(field.value) : field.value;
}

const topOf = (field) => field.name.split(/[.[]/)[0];

// A name is `a`, `a.b` or `a[]`. data-key is the `b`, as JSON, where that is a user's text.
function bodyOf(form, only) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:enabled")) {
    if (only && !only.includes(topOf(field))) continue;
    if (!field.validity.valid && !field.validity.valueMissing) {
      throw new Error(`${field.labels[0].textContent.trim()}: ${field.validationMessage}`);
    }
    const value = valueOf(field);
    if (value === undefined) continue;
    const name = topOf(field);
    const inner = field.dataset.key ? JSON.parse(field.dataset.key) : field.name.split(".")[1];
    if (field.name.endsWith("[]")) (body[name] ??= []).push(value);
    else if (inner !== undefined) (body[name] ??= Object.create(null))[inner] = value;
    else body[name] = value;
  }
  return body;
}

function say(place, message) {
  const alert = place.closest(".card, form").querySelector("[role=alert]");
  Object.assign(alert, { hidden: !message, textContent: message });
  if (message) alert.scrollIntoView({ block: "nearest" });
}

// The lab acts once on the same key and body. The key lasts until the page has had its reply.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
let requestKey = newKey();
// Counts edits, so that a reply is not shown beside other text than it is about.
let edits = 0;

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const { api, then, fields, confirm: question } = { ...form.dataset, ...button?.dataset };
  if (!api) return;
  event.preventDefault();
  if (!button || form.ariaBusy || (question && !confirm(question))) return;
  const into = button.dataset.into ?? (form.dataset.live ? undefined : form.dataset.into);
  const [place, asOf] = [into && document.querySelector(into), edits];
  say(button, "");
  place?.replaceChildren();
  form.ariaBusy = "true";
  try {
    const response = await ask(api, bodyOf(form, fields?.split(" ")), { key: requestKey });
    const reply = await response.text();
    if (!place) return leave(form, then?.replace("{id}", () => JSON.parse(reply).id));
    if (asOf === edits) place.innerHTML = reply;
    requestKey = newKey();
  } catch (error) {
    if (error.status === 401 && api.endsWith("/logout")) return leave(form, then);
    say(button, error.message);
  }
  form.ariaBusy = null;
});

// The form stays busy until the next page has come.
function leave(form, address) {
  for (const field of form.querySelectorAll("[data-draft]")) sessionStorage.removeItem(draftOf(field));
  form.dataset.sent = "";
  if (address) location.assign(address);
  else location.reload();
}

function forgetResults() {
  edits += 1;
  for (const place of document.querySelectorAll("[data-result]")) place.replaceChildren();
}

document.addEventListener("input", forgetResults);

for (const form of document.querySelectorAll("form[data-live]")) {
  const place = document.querySelector(form.dataset.into);
  const watched = form.dataset.watch.split(" ");
  let [timer, turn] = [null, 0];
  const refresh = async (mine) => {
    try {
      const html = await (await ask(form.dataset.live, bodyOf(form, watched))).text();
      if (mine !== turn) return;
      const focused = place.contains(document.activeElement) && document.activeElement.id;
      place.innerHTML = html;
      if (focused) document.getElementById(focused)?.focus();
    } catch (error) {
      if (mine !== turn) return;
      complain(place, error);
      const again = Object.assign(document.createElement("button"), { type: "button" });
      again.append("Try again");
      again.addEventListener("click", changed);
      if (error.status !== 400) place.append(again);
    }
    place.ariaBusy = null;
  };
  // What the place shows, a consent for one, is now of other choices.
  const changed = () => {
    place.ariaBusy = "true";
    for (const box of form.querySelectorAll("[name=confirm_paid]")) box.checked = false;
    for (const control of place.querySelectorAll("button, input")) control.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(refresh, PAUSE_MS, ++turn);
  };
  form.addEventListener("input", ({ target }) => {
    if (target.name && target.type !== "file" && watched.includes(topOf(target))) changed();
  });
  form.addEventListener("refresh", changed);
  // Not sooner: after Back, the browser puts the earlier choices back as the page loads.
  if ("atOnce" in form.dataset) addEventListener("pageshow", () => setTimeout(changed));
}

const draftOf = (field) => `draft ${location.pathname}${location.search} ${field.name}`;

for (const field of document.querySelectorAll("[data-draft]")) {
  const [draft, notice] = [sessionStorage.getItem(draftOf(field)), document.querySelector(".restored")];
  if (draft !== null && draft !== field.defaultValue) {
    field.value = draft;
    notice.hidden = false;
  }
  field.addEventListener("input", () => sessionStorage.setItem(draftOf(field), field.value));
  notice.querySelector("button").addEventListener("click", () => {
    field.value = field.defaultValue;
    field.dispatchEvent(new Event("input", { bubbles: true }));
    notice.hidden = true;
  });
}
