// The view of one session. Only its own tenant sees inside it; an admin may just park and close it.

import { get, send, sessionPath } from "./api.js";
import { element, facts, fill, link, mono, refill, title } from "./dom.js";
import { filesCard } from "./files.js";
import { age, count, sentence, tenantName } from "./format.js";
import { processesCard } from "./processes.js";
import { labelsOf, listSessions, sessionName, sessionState } from "./sessions.js";
import { action, repeat, tell, turns } from "./tasks.js";

const isGone = (error) => error.status === 404 || error.status === 410;

const factsOf = (session) =>
  facts({
    "State": sessionState(session),
    "Tenant": tenantName(session.tenant),
    "Profile": session.profile,
    "Provider": session.provider,
    "Kind": ["stateful", "durable"].filter((kind) => session[kind]).join(", "),
    "Runs and processes": count(session.runs),
    "Idle for": age(session.idle_s),
    "Id": mono(session.id),
    "Sandbox": mono(session.sandbox),
    "Labels": labelsOf(session),
    "Failed checkpoints": session.failed_checkpoints || null,
  });

function toolsOf(session, isOpenToUs, parkWith) {
  const path = sessionPath(session.id);
  const name = sessionName(session);
  const post = (verb, outcome) => async () => {
    await send("POST", `${path}/${verb}`);
    tell(outcome);
  };
  async function close() {
    await send("DELETE", path);
    tell(`closed ${name}`);
    location.hash = "sessions";
  }
  return [
    link("runs", { session: session.id }, "Its runs"),
    isOpenToUs && link("try", { session: session.id }, "Try a block here"),
    isOpenToUs && action("Cancel its run", post("cancel", `no run is under way in ${name} now`)),
    session.state !== "live" && action("Wake", post("resume", `woke ${name}`)),
    session.state !== "parked" && !session.provider &&
    action("Park", () => parkWith(post("park", `parked ${name}`)), {
      question: `Park ${name}? This ends its processes.`,
    }),
    action("Close", close, { question: `Close ${name}? This deletes its files.`, kind: "button.danger" }),
  ];
}

function reasonToStayOut({ own, state }) {
  if (own) return `This session is ${state}. Wake it to see its files.`;
  return state === "live"
    ? "This session is another tenant's. An admin may manage it, but cannot enter it."
    : `This session is ${state}. Its own tenant can wake it to see its files.`;
}

export function sessionView({ parameters, signal }) {
  const head = title("Session");
  const summary = element("section.card");
  const inside = element("div.stack");
  const nextInside = turns(signal);
  let session = null;
  let cards = [];
  let parkings = 0;

  // A look inside would wake a parked session, so that waits for the user's word.
  function showInside(current) {
    const path = sessionPath(current.id);
    const isOpenToUs = current.own && current.state === "live";
    const insideSignal = nextInside();
    const hadFocus = [head.lastChild, inside].some((part) => part.contains(document.activeElement));
    // A provider runs no processes, and so no terminal.
    const kinds = current.provider ? [filesCard] : [processesCard, filesCard];
    cards = isOpenToUs ? kinds.map((cardOf) => cardOf(path, insideSignal)) : [];
    fill(inside, isOpenToUs ? cards.map(({ node }) => node) : element("p.notice", {}, reasonToStayOut(current)));
    fill(head.firstChild, `Session ${sessionName(current)}`);
    fill(head.lastChild, toolsOf(current, isOpenToUs, parkWith));
    // Not the first button, which a second Enter would press unasked.
    if (hadFocus) head.firstChild.focus();
  }

  // Parking ends the processes. A card that then refreshed itself would wake the session again.
  async function parkWith(request) {
    nextInside();
    cards = [];
    try {
      await request();
      session = { ...session, state: "parked" };
    } finally {
      parkings++;
      if (!signal.aborted) showInside(session);
    }
  }

  // A request to the session itself counts as a use. If that were repeated, watching would keep the session alive.
  async function describe() {
    const page = session && await listSessions(signal);
    return page?.sessions.find(({ id }) => id === session.id) ??
      (page?.next ? session : get(sessionPath(parameters.get("id")), { signal }));
  }

  repeat(signal, async () => {
    try {
      const parkingsBefore = parkings;
      const current = await describe();
      if (parkings !== parkingsBefore) return;
      if (current.state !== session?.state) showInside(current);
      else if (["runs", "busy", "processes"].some((key) => current[key] !== session[key])) {
        await Promise.all(cards.map(({ refresh }) => refresh()));
      }
      refill(summary, factsOf(session = current));
    } catch (error) {
      if (error.name === "AbortError") return;
      if (!isGone(error)) throw error;
      nextInside();
      fill(head.lastChild, link("runs", { session: parameters.get("id") }, "Its runs"));
      fill(inside, element("p.notice", {}, sentence(error.message)));
      summary.remove();
      return false;
    }
  });
  return [head, summary, inside];
}
