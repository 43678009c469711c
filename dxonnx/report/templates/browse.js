"use strict";
// Filters and pages through the findings. The page's own template made and escaped every card.
(() => {
  if (typeof DecompressionStream === "undefined") return;
  const PAGE = 12;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const data = JSON.parse(document.getElementById("catalogue").textContent);
  const index = data.index.map(([number, seed, name, groups]) => ({ number, seed, name, groups }));
  const box = document.getElementById("cards");
  const form = document.getElementById("filters");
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

  async function show(wanted) {
    const pages = Math.max(1, Math.ceil(matches.length / PAGE));
    page = Math.min(Math.max(Math.floor(wanted) || 0, 0), pages - 1);
    const turn = ++latest;
    const cards = await Promise.all(matches.slice(page * PAGE, (page + 1) * PAGE).map(cardOf));
    if (turn !== latest) return; // the reader has moved on meanwhile
    box.innerHTML = cards.join("");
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
  }

  function filter() {
    const groups = all("#filters select").filter((each) => each.value).map((each) => +each.value);
    const text = form.elements.seed.value.trim().toLowerCase();
    const hasSeed = (each) => `${each.seed}` === text || each.name.toLowerCase().includes(text);
    matches = index.filter((each) => groups.every((id) => each.groups.includes(id)) && hasSeed(each));
  }

  function clear() {
    for (const field of all("#filters select, #filters input")) field.value = "";
    filter();
  }

  async function reveal(number) {
    const place = () => matches.findIndex((each) => each.number === number);
    if (place() < 0) clear();
    if (place() < 0) return;
    await show(place() / PAGE);
    const card = document.getElementById(`finding-${number}`);
    card?.classList.add("chosen");
    card?.scrollIntoView();
  }

  function followAddress() {
    const named = /^#finding-(\d+)$/.exec(location.hash);
    if (named) reveal(+named[1]);
  }

  form.addEventListener("input", () => { filter(); show(0); });
  form.addEventListener("reset", () => { clear(); show(0); });
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const button of all(".pager button")) {
    button.addEventListener("click", async () => {
      await show(page + +button.dataset.step);
      if (form.getBoundingClientRect().top < 0) form.scrollIntoView();
    });
  }
  for (const field of all(".pager input")) field.addEventListener("change", () => show(field.value - 1));
  for (const link of all("a[data-finding]")) {
    link.href = `#finding-${link.dataset.finding}`;
    link.addEventListener("click", () => link.hash === location.hash && followAddress());
  }
  for (const link of all("a[data-group]")) {
    link.href = "#filters";
    link.addEventListener("click", () => {
      clear();
      const choice = form.elements[link.dataset.filter]; // there is none if every finding is in it
      if (choice) choice.value = link.dataset.group;
      filter();
      show(0);
    });
  }
  // A page that was sent without its folder cannot show the pictures that are files there.
  box.addEventListener("error", ({ target }) => {
    const strip = target.closest(".from-folder");
    if (strip) [strip.hidden, strip.nextElementSibling.hidden] = [true, false];
  }, true);
  addEventListener("hashchange", followAddress);

  for (const controls of all(".controls")) controls.hidden = false;
  document.getElementById("without-script")?.remove();
  filter();
  show(0);
  followAddress();
})();
