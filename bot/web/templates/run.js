// Follows a run's log. What the job printed only ever becomes a text node.
const PAUSE = 2000;
const MOST_KEPT = 400000;
const CODES = /\x1b\[[0-9;?]{0,32}[A-Za-z]/g;
const HALF_A_CODE = /\x1b(\[[0-9;?]{0,32})?$/;

const box = document.getElementById("log");
const status = document.getElementById("following");
const decoder = new TextDecoder();
let offset = Number(box?.dataset.offset);
let held = "";

function append(text) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  text = held + text;
  held = text.match(HALF_A_CODE)?.[0] ?? "";
  box.append(text.slice(0, text.length - held.length).replace(CODES, "").replaceAll("\0", "\ufffd"));
  if (box.textContent.length > 1.5 * MOST_KEPT) box.textContent = box.textContent.slice(-MOST_KEPT);
  if (atEnd) box.scrollTop = box.scrollHeight;
}

// False once the rest of the page is out of date.
async function readOn() {
  const reply = await fetch(`${box.dataset.log}?follow=1&offset=${offset}`);
  if (reply.status === 404) return false;
  if (!reply.ok) throw new Error(reply.statusText);
  const next = Number(reply.headers.get("Pullwright-Next-Offset"));
  if (next < offset || reply.headers.get("Pullwright-Run-State") !== box.dataset.state) return false;
  const bytes = await reply.arrayBuffer();
  if (next - offset > bytes.byteLength) append("\n[Lines are left out here. The whole log has them.]\n");
  if (bytes.byteLength) append(decoder.decode(bytes, { stream: true }));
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
