"use strict";
// Filters and pages the rows. It reads the page as text, and writes only counts into it.
const PAGE = 25;

for (const browser of document.querySelectorAll(".browser")) {
  const control = (name) => browser.querySelector(`[name="${name}"]`);
  const rows = [...browser.querySelectorAll(".row")];
  const texts = rows.map((row) => row.textContent.toLowerCase());
  let [page, reordered] = [0, false];

  const fits = (row, name) => {
    const select = control(name);
    return select.selectedIndex === 0 || row.dataset[name] === select.value;
  };

  const show = () => {
    const wanted = control("text").value.trim().toLowerCase();
    let found = rows.filter(
      (row, index) => fits(row, "status") && fits(row, "category") && texts[index].includes(wanted),
    );
    // The case that the search names comes before those that only mention it.
    const named = found.filter((row) => row.querySelector("b").textContent.toLowerCase() === wanted);
    found = [...new Set([...named, ...found])];
    if (named.length || reordered) browser.querySelector(".pager").before(...new Set([...named, ...rows]));
    reordered = named.length > 0;
    const last = Math.max(Math.ceil(found.length / PAGE) - 1, 0);
    page = Math.min(Math.max(page, 0), last);
    const shown = new Set(found.slice(page * PAGE, (page + 1) * PAGE));
    for (const row of rows) row.hidden = !shown.has(row);
    browser.querySelector("[role=status]").textContent = found.length
      ? `${page * PAGE + 1} to ${page * PAGE + shown.size} of ${found.length.toLocaleString("en")}`
      : "No row matches.";
    // A button that was really disabled would drop the keyboard's focus.
    control("previous").setAttribute("aria-disabled", page === 0);
    control("next").setAttribute("aria-disabled", page === last);
  };

  const turn = (to) => {
    page = to;
    show();
  };
  browser.querySelector(".filters").addEventListener("input", () => turn(0));
  for (const [name, step] of [["previous", -1], ["next", 1]]) {
    control(name).addEventListener("click", () => {
      turn(page + step);
      if (browser.getBoundingClientRect().top < 0) browser.scrollIntoView();
    });
  }
  for (const part of browser.querySelectorAll(".filters, .pager")) part.hidden = false;
  show();
}

for (const link of document.querySelectorAll('a[href^="#section-"]')) {
  link.addEventListener("click", () => {
    document.querySelector(link.hash).parentElement.open = true;
  });
}
