// A session's processes, and the terminal of the one that is chosen.

import { get, send } from "./api.js";
import { badge, card, element, fill, mono } from "./dom.js";
import { table } from "./table.js";
import { action, report, turns } from "./tasks.js";
import { attachTerminal, FIRST_SIZE } from "./terminal.js";

const SHELL = { command: "exec $(command -v bash || echo sh)", env: { TERM: "xterm-256color" }, terminal: FIRST_SIZE };

export function processesCard(sessionPath, signal) {
  const path = `${sessionPath}/processes`;
  const screen = element("div");
  const nextTerminal = turns(signal);
  const processes = table("Processes", "No process has been started.", ({ number }) => number, [
    ["No.", ({ number }) => number, "number"],
    ["Command", ({ command }) => mono(command), "clipped"],
    ["Status", ({ status }) => badge(status)],
    ["Exit code", ({ exit_code }) => exit_code, "number"],
    ["Actions", (process) => [
      action(process.terminal && process.status === "running" ? "Attach" : "Output", () => attach(process)),
      process.status === "running" &&
      action("End", () => end(process), { question: `End process ${process.number}?`, kind: "button.danger" }),
    ], "actions"],
  ]);

  const refresh = async () => processes.show((await get(path, { signal })).processes);

  async function end({ number }) {
    await send("DELETE", `${path}/${number}`);
    await refresh();
  }

  function attach(process) {
    const host = element("div.screen");
    const help = process.terminal ? "Shift+Tab leaves the terminal." : "It takes no input here.";
    fill(screen, element("p.caption", {}, `Process ${process.number}. ${help}`), element("div.bezel", {}, host));
    attachTerminal(host, `${path}/${process.number}`, process, nextTerminal()).catch(report);
  }

  async function openShell() {
    attach(await (await send("POST", path, { json: SHELL, signal })).json());
    await refresh();
  }

  refresh().catch(report);
  return { node: card("Processes", [action("Open a terminal", openShell)], processes.node, screen), refresh };
}
