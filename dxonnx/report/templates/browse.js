"use strict";
// Filters and pages through the findings. The page's own template made and escaped every card.
// Each entry of the browser's history holds the filters and the page, so that Back restores both.
(() => {
  if (typeof DecompressionStream === "undefined") return;
  const PAGE = 12;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const data = JSON.parse(document.getElementById("catalogue").textContent);
  const index = data.index.map(([number, seed, name, groups]) => ({ number, seed, name, groups }));
  const box = document.getElementById("cards");
  const form = document.getElementById("filters");
  const jump = document.getElementById("jump");
  const fields = all("#filters select, #filters input");
  const examples = new Map([...box.children].map((card) => [card.id, card.outerHTML]));
  const batches = new Map();
  let matches = index;
  let page = 0;
  let latest = 0;

  function unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (char) => char.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).json();
  }

  async function cardOf({ number }) {
    if (examples.has(`finding-${number}`)) return examples.get(`finding-${number}`);
    const at = Math.floor((number - 1) / data.batch);
    if (!batches.has(at)) batches.set(at, unpack(data.cards[at]));
    return (await batches.get(at))[(number - 1) % data.batch];
  }

  function remember(chosen) {
    history.replaceState({ values: fields.map((field) => field.value), page, chosen }, "");
  }

  // Returns false if the reader has moved on meanwhile. `chosen` is a finding to mark.
  async function show(wanted, chosen) {
    const pages = Math.max(1, Math.ceil(matches.length / PAGE));
    page = Math.min(Math.max(Math.floor(wanted) || 0, 0), pages - 1);
    remember(chosen);
    const turn = ++latest;
    const cards = await Promise.all(matches.slice(page * PAGE, (page + 1) * PAGE).map(cardOf));
    if (turn !== latest) return false;
    box.innerHTML = cards.join("");
    document.getElementById(`finding-${chosen}`)?.classList.add("chosen");
    const count = (value) => value.toLocaleString("en");
    const range = `${count(page * PAGE + 1)} to ${count(page * PAGE + cards.length)}`;
    const among = matches.length < index.length ? ` that match, out of ${count(index.length)}` : "";
    for (const pager of all(".pager")) {
      const [previous, field, next, status] = pager.children;
      previous.disabled = page === 0;
      next.disabled = page === pages - 1;
      Object.assign(field, { value: page + 1, max: pages });
      status.textContent = cards.length
        ? `${range} of ${count(matches.length)}${among}`
        : "No finding matches.";
    }
    return true;
  }

  function filter() {
    const groups = all("#filters select").filter((each) => each.value).map((each) => +each.value);
    const text = form.elements.seed.value.trim().toLowerCase();
    const hasSeed = (each) => `${each.seed}` === text || each.name.toLowerCase().includes(text);
    matches = index.filter((each) => groups.every((id) => each.groups.includes(id)) && hasSeed(each));
  }

  function setFilters(values = []) {
    fields.forEach((field, at) => { field.value = values[at] ?? ""; });
    filter();
  }

  function focus(element, top = element) {
    element?.focus({ preventScroll: true });
    top?.scrollIntoView();
  }

  async function turnTo(wanted) {
    if (await show(wanted)) focus(box.firstElementChild, form);
  }

  async function reveal(number) {
    const place = () => matches.findIndex((each) => each.number === number);
    if (place() < 0) setFilters();
    if (await show(place() / PAGE, number)) focus(document.getElementById(`finding-${number}`));
  }

  function goTo(number) {
    history.pushState(null, "", `#finding-${number}`);
    reveal(number);
  }

  // An entry with no state is a new one, whose address says what to show.
  function arrive() {
    const named = /^#finding-(\d+)$/.exec(location.hash);
    if (history.state) {
      setFilters(history.state.values);
      show(history.state.page, history.state.chosen);
    } else if (named) reveal(+named[1]);
    else remember();
  }

  form.addEventListener("input", () => { filter(); show(0); });
  form.addEventListener("reset", () => { setFilters(); show(0); });
  form.addEventListener("submit", (event) => event.preventDefault());
  jump.addEventListener("submit", (event) => {
    event.preventDefault();
    goTo(+jump.elements.number.value);
  });
  for (const button of all(".pager button")) {
    button.addEventListener("click", () => turnTo(page + +button.dataset.step));
  }
  for (const field of all(".pager input")) field.addEventListener("change", () => turnTo(field.value - 1));
  for (const link of all("a[data-finding]")) link.href = `#finding-${link.dataset.finding}`;
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#finding-']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goTo(+link.hash.split("-")[1]);
  });
  for (const link of all("a[data-group]")) {
    link.href = "#filters";
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.pushState(null, "", link.hash);
      setFilters(fields.map((field) => (field.name === link.dataset.filter ? link.dataset.group : "")));
      turnTo(0);
    });
  }
  // A page that was sent without its folder cannot show the pictures that are files there.
  box.addEventListener("error", ({ target }) => {
    const strip = target.closest(".from-folder");
    if (strip) [strip.hidden, strip.nextElementSibling.hidden] = [true, false];
  }, true);
  addEventListener("popstate", arrive);

  for (const controls of all(".controls")) controls.hidden = false;
  document.getElementById("without-script")?.remove();
  if (history.state || location.hash.match(/^#finding-\d+$/)) arrive();
  else show(0);
})();
