"use strict";
// Asks the lab, and puts parts that it has drawn into the page.
//
// data-load is fetched once, and data-poll for as long as it holds an element with data-again.

const POLL_MS = 500;
let csrfToken = document.querySelector('meta[name="csrf-token"]').content;

// `route` is a method and a path, whose {name} is taken from the body. An error has the `status`.
async function ask(route, given = {}, { key, keepalive } = {}) {
  const body = { ...given };
  const fill = (_, name) => {
    const value = encodeURIComponent(body[name]);
    delete body[name];
    return value;
  };
  const [method, path] = route.replace(/\{(\w+)\}/g, fill).split(" ");
  const query = method === "GET" && String(new URLSearchParams(body));
  const send = () =>
    fetch(query ? `${path}?${query}` : path, {
      method,
      keepalive,
      headers: {
        "content-type": "application/json",
        "x-csrf-token": csrfToken,
        ...(key && { "idempotency-key": key }),
      },
      body: method === "POST" || method === "PUT" ? JSON.stringify(body) : undefined,
    }).catch(() => {
      throw new Error("The lab does not answer. Is it still running?");
    });
  let response = await send();
  if (response.status === 403 && (await problemOf(response)).code === "csrf") {
    // Another tab has signed in again since this page was opened.
    csrfToken = (await (await ask("GET /parts/session")).json()).csrf_token;
    response = await send();
  }
  if (response.ok) return response;
  throw Object.assign(new Error((await problemOf(response)).detail), { status: response.status });
}

// A proxy's own error page is not JSON.
function problemOf(response) {
  const detail = `The lab cannot be reached (HTTP ${response.status}). Try again.`;
  return response.clone().json().catch(() => ({ detail }));
}

function complain(place, error) {
  const notice = Object.assign(document.createElement("p"), { className: "notice fail" });
  notice.textContent = error.message;
  place.replaceChildren(notice);
}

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
      if (error.status !== 404) place.firstChild.dataset.again = "";
    });
    if (place.querySelector("[data-reload]")) location.reload();
    else wait();
  };
  const wait = () => place.querySelector("[data-again]") && setTimeout(poll, POLL_MS);
  wait();
}

// A page that Back has brought out of the browser's memory may show what is no longer so.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.firstElementChild.contains(target)) menu.open = false;
  }
});
