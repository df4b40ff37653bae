// Follows a run's log. What the job printed only ever becomes a text node.
const PAUSE = 2000;

const box = document.getElementById("log");
const status = document.getElementById("following");
let offset = Number(box?.dataset.offset);

function show({ spans, cut }) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  const screen = new DocumentFragment();
  for (const [textContent, className] of spans) {
    screen.append(className ? Object.assign(document.createElement("span"), { textContent, className }) : textContent);
  }
  box.replaceChildren(screen);
  document.getElementById("cut").textContent = cut ? "Only its end is shown here." : "";
  if (atEnd) box.scrollTop = box.scrollHeight;
}

// Drawing the log again would take a selection away.
function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && box.contains(selection.anchorNode);
}

// False once the rest of the page is out of date.
async function readOn() {
  const reply = await fetch(`${box.dataset.log}?follow=screen&offset=${offset}`);
  if (reply.status === 404) return false;
  if (!reply.ok) throw new Error(reply.statusText);
  const next = Number(reply.headers.get("Pullwright-Next-Offset"));
  if (next < offset || reply.headers.get("Pullwright-Run-State") !== box.dataset.state) return false;
  if (next > offset) show(await reply.json());
  offset = next;
  return true;
}

function say(words, tone) {
  if (status.textContent !== words) status.textContent = words;
  status.className = `badge dot ${tone}`;
}

async function follow() {
  say("Live", "busy");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (document.hidden) continue;
    if (isSelecting()) {
      say("Held while you select", "wait");
      continue;
    }
    try {
      if (!(await readOn())) return location.reload();
      say("Live", "busy");
    } catch {
      say("Reconnecting", "wait");
    }
  }
}

if (box) box.scrollTop = box.scrollHeight;
if (box && status) follow();
