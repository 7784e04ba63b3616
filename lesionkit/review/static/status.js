// What goes on in the background: writing the tables, teaching and exporting.

import { $, say } from "./dom.js";
import { call } from "./server.js";

const POLL_MS = 1500;

export function followStatus(onStamp) {
  function show({ stamp, tables, teaching }) {
    $("saved").textContent = tables.problem ?? (tables.is_up_to_date ? "Saved. The tables are up to date." : "Saved. Updating the tables…");
    $("saved").classList.toggle("problem", Boolean(tables.problem));
    $("teach").disabled = teaching.state === "running";
    $("teaching").hidden = teaching.state === "idle";
    Object.assign($("teaching").querySelector("progress"), { value: teaching.percent, hidden: teaching.state !== "running" });
    $("teaching").querySelector("p").textContent = teaching.lines.join("\n") || "Learning from the reviewed photos…";
    onStamp(stamp);
  }

  async function poll() {
    await call("status").then(show, ({ message }) => Object.assign($("saved"), { textContent: message }).classList.add("problem"));
    setTimeout(poll, POLL_MS);
  }

  const complain = ({ message }) => say(message);
  $("teach").onclick = () => call("teach", {}).then(show).then(() => $("teaching").scrollIntoView(), complain);
  $("export").onclick = () => call("export", {}).then((done) => say(`Exported ${done.photo_count} of the photos to ${done.folder}`), complain);
  poll();
}
