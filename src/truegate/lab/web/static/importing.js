"use strict";
// The import's two sources: a chosen file, or else pasted text. It builds on forms.js.

const form = document.querySelector("#import");
const [chooser, pasted, title] = ["#file", "#pasted", "[name=name]"].map((it) => form.querySelector(it));
const chosen = form.querySelector(".chosen");
let suggested = "";

function use(file) {
  if (file) chosenFiles.set(chooser, file);
  else chosenFiles.delete(chooser);
  chosen.hidden = !file;
  chosen.querySelector("b").textContent = file?.name ?? "";
  chosen.querySelector("span").hidden = !pasted.value;
  for (const field of form.querySelectorAll("[name^='file.']")) field.disabled = Boolean(file);
  // A name that was typed stays. One that a file gave goes with that file.
  if (title.value === suggested) title.value = suggested = file?.name.replace(/\.\w+$/, "") ?? "";
  form.querySelector("#preview").replaceChildren(); // Its columns and labels were of other cases.
  form.dispatchEvent(new Event("refresh"));
}

chooser.addEventListener("change", async () => {
  if (!chooser.files.length) return;
  say(chooser, "");
  try {
    use(await readFile(chooser));
  } catch (error) {
    use(undefined);
    say(chooser, error.message);
  }
});
chosen.querySelector("button").addEventListener("click", () => use(undefined));

// Cases are kept nowhere until they are imported, so leaving would lose them.
addEventListener("beforeunload", (event) => {
  if (pasted.value && !("sent" in form.dataset)) event.preventDefault();
});
