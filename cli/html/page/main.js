// The tabs. The address holds the tab and the function, so that Back and bookmarks work.
"use strict";

/** @typedef {{ element: HTMLElement, draw?: (argument: string) => void }} Tab */

function startPage() {
  /** @type {Map<string, { title: string, make: () => Tab, made?: Tab }>} */
  const tabs = new Map();
  tabs.set("overview", { title: "Overview", make: () => ({ element: overview() }) });
  tabs.set("flame", { title: "Flame graph", make: () => new FlameGraph() });
  tabs.set("timeline", { title: "Timeline", make: () => new Timeline() });
  tabs.set("functions", { title: "Functions", make: () => new FunctionBrowser() });
  for (const table of profile.tables)
    tabs.set(table.view, {
      title: table.view[0].toUpperCase() + table.view.slice(1),
      make: () => ({ element: tableCard(table) }),
    });
  const links = [...tabs].map(([name, { title }]) => el("a", { href: `#${name}` }, title));

  const show = () => {
    const [asked, argument] = (location.hash.slice(1) || profile.start).split("/");
    const name = tabs.has(asked) ? asked : "overview";
    const tab = tabs.get(name);
    if (!tab) return;
    tab.made = tab.made || tab.make();
    for (const link of links) link.setAttribute("aria-current", String(link.hash === `#${name}`));
    if (!tab.made.element.isConnected) byId("content").replaceChildren(tab.made.element);
    if (tab.made.draw) tab.made.draw(argument);
  };

  document.title = `${profile.summary.command} · vtrace`;
  byId("title").append(profile.summary.command);
  byId("quality").append(`${profile.summary.source} · ${profile.exact ? "exact" : profile.estimated ? "estimated" : "incomplete"}`);
  byId("quality").classList.toggle("warning", !profile.exact);
  byId("tabs").append(...links);
  byId("notes").append(...profile.notes.map((note) => el("p", { class: "note warning" }, sentence(note))));

  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const setTheme = (dark) => {
    document.documentElement.classList.toggle("dark", dark);
    show();
  };
  system.addEventListener("change", () => setTheme(system.matches));
  byId("theme").addEventListener("click", () => setTheme(!document.documentElement.classList.contains("dark")));
  addEventListener("hashchange", show);
  addEventListener("resize", show);
  setTheme(system.matches);
}

startPage();
