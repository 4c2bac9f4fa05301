"use strict";
// Sends forms to the JSON API, and puts parts that the server has drawn into the page.
//
// On a form or its button: data-api is a method and a path, data-then where to go next (else the
// page loads again), data-into where to put the reply, and data-confirm a question to ask first.
// data-live is asked whenever a field of data-watch changes. data-load is fetched once, and
// data-poll for as long as it holds an element with data-again.

const POLL_MS = 500;
const PAUSE_MS = 250;
const csrfToken = document.querySelector('meta[name="csrf-token"]').content;

async function ask(route, body = {}) {
  const fill = (_, name) => {
    const value = encodeURIComponent(body[name]);
    delete body[name];
    return value;
  };
  const [method, path] = route.replace(/\{(\w+)\}/g, fill).split(" ");
  const query = method === "GET" && String(new URLSearchParams(body));
  const response = await fetch(query ? `${path}?${query}` : path, {
    method,
    headers: { "content-type": "application/json", "x-csrf-token": csrfToken },
    body: method === "POST" || method === "PUT" ? JSON.stringify(body) : undefined,
  }).catch(() => {
    throw new Error("The lab does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

async function encoded(field) {
  const [file] = field.files;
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

// Undefined leaves the field out.
async function valueOf(field) {
  const { as, jsonIf } = field.dataset;
  if (field.type === "file") return field.files.length ? encoded(field) : undefined;
  if (field.type === "checkbox" && !as) return field.checked;
  if (["checkbox", "radio"].includes(field.type) && !field.checked) return undefined;
  if (jsonIf && document.querySelector(jsonIf).checked) return JSON.parse(field.value);
  if (field.value === "" && as !== "text") return undefined;
  if (as === "percent") return Number((field.value / 100).toPrecision(12));
  return as === "json" ? JSON.parse(field.value) : field.value;
}

const topOf = (field) => field.name.split(/[.[]/)[0];

async function bodyOf(form, only) {
  const body = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (only && !only.includes(topOf(field))) continue;
    const value = await valueOf(field);
    if (value === undefined) continue;
    const [name, inner] = [topOf(field), field.name.split(".")[1]];
    if (field.name.endsWith("[]")) (body[name] ??= []).push(value);
    else if (inner) (body[name] ??= {})[inner] = value;
    else body[name] = value;
  }
  return body;
}

function complain(place, error) {
  const notice = Object.assign(document.createElement("p"), { className: "notice fail" });
  notice.textContent = error.message;
  place.replaceChildren(notice);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const { api, then, fields, confirm: question } = { ...form.dataset, ...button?.dataset };
  if (!api) return;
  event.preventDefault();
  if (!button || form.ariaBusy || (question && !confirm(question))) return;
  const into = button.dataset.into ?? (form.dataset.live ? undefined : form.dataset.into);
  const alert = button.closest(".card, form").querySelector("[role=alert]");
  if (alert) alert.hidden = true;
  form.ariaBusy = "true";
  try {
    if (into) document.querySelector(into).replaceChildren();
    const response = await ask(api, await bodyOf(form, fields?.split(" ")));
    if (into) {
      document.querySelector(into).innerHTML = await response.text();
    } else if (then) {
      const made = response.status === 204 ? {} : await response.json();
      location.assign(then.replace("{id}", encodeURIComponent(made.id)));
    } else {
      location.reload();
    }
  } catch (error) {
    if (alert) Object.assign(alert, { hidden: false, textContent: error.message });
  } finally {
    form.ariaBusy = null;
  }
});

for (const form of document.querySelectorAll("form[data-live]")) {
  const place = document.querySelector(form.dataset.into);
  const watched = form.dataset.watch.split(" ");
  let [timer, turn] = [null, 0];
  const refresh = async (mine) => {
    try {
      const html = await (await ask(form.dataset.live, await bodyOf(form, watched))).text();
      if (mine === turn) place.innerHTML = html;
    } catch (error) {
      if (mine === turn) complain(place, error);
    }
    if (mine === turn) place.inert = false;
  };
  form.addEventListener("input", ({ target }) => {
    if (!target.name || !watched.includes(topOf(target))) return;
    place.inert = true; // What it shows, a consent for one, is of other choices.
    for (const box of place.querySelectorAll("input")) box.checked = false;
    clearTimeout(timer);
    timer = setTimeout(refresh, PAUSE_MS, ++turn);
  });
  if ("atOnce" in form.dataset) refresh(turn);
}

// A chosen file gives its name to what has none yet.
document.addEventListener("change", ({ target }) => {
  const [file] = target.files ?? [];
  if (file) target.form.elements.name.value ||= file.name.replace(/\.\w+$/, "");
});

async function load(place, path) {
  place.innerHTML = await (await ask(`GET ${path}`)).text();
}

for (const place of document.querySelectorAll("[data-load]")) {
  load(place, place.dataset.load).catch((error) => complain(place, error));
}

for (const place of document.querySelectorAll("[data-poll]")) {
  const poll = async () => {
    // A lab that restarts goes on with its queue, so the page goes on asking.
    await load(place, place.dataset.poll).catch((error) => {
      complain(place, error);
      place.firstChild.dataset.again = "";
    });
    if (place.querySelector("[data-reload]")) location.reload();
    else wait();
  };
  const wait = () => place.querySelector("[data-again]") && setTimeout(poll, POLL_MS);
  wait();
}

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.firstElementChild.contains(target)) menu.open = false;
  }
});
