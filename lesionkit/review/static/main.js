// Which photo is open, and the edits on their way to the server.

import { $, say } from "./dom.js";
import { bindKeys } from "./keys.js";
import { PhotoList } from "./list.js";
import { Panel } from "./panel.js";
import { call, loadPicture, photoAddress, pictureAddress } from "./server.js";
import { Stage } from "./stage.js";
import { followStatus } from "./status.js";
import { Tools } from "./tools.js";

const stage = new Stage(), tools = new Tools(stage, act), list = new PhotoList(choose);
const panel = new Panel(act, preview, () => open && list.go(list.index + 1));
let run, open, fetched = new Map(); // `open` is the photo on screen, and `fetched` also holds its neighbours
let edits = Promise.resolve(), waitingCount = 0, wantedThreshold;

function fetchPhoto(row) {
  const picture = loadPicture(pictureAddress(row.photo, run.stamp)).then((image) => ({ image }), (error) => ({ error }));
  const state = edits.then(() => call(photoAddress(row.photo))).then((state) => ({ state }), (error) => ({ error }));
  return Promise.all([picture, state]).then((parts) => Object.assign({ row }, ...parts));
}

async function choose(row, neighbours) {
  open = undefined;
  const own = row && (fetched.get(row) ?? fetchPhoto(row)), photo = await own;
  if (row !== list.current) return;
  say(photo?.error?.message);
  stage.show(photo?.state?.size ?? [1, 1], photo?.image, row && ((part) => pictureAddress(row.photo, run.stamp, part)));
  document.querySelector("aside section").hidden = !photo?.state;
  if (!photo?.state) return stage.outline();
  open = photo;
  $("threshold").blur();
  draw(photo);
  history.replaceState(null, "", `#${encodeURIComponent(row.photo)}`);
  fetched = new Map([[row, own], ...neighbours.map((other) => [other, fetched.get(other) ?? fetchPhoto(other)])]);
}

function draw(photo) {
  if (photo !== open) return;
  tools.offer(photo.state.lesion_outlines.map(([name]) => name));
  stage.outline(photo.state, tools.colourOf);
  panel.show(photo.state, photo.row.flags, run);
}

// One at a time and in order, since each builds on the last.
function act(action) {
  const photo = open;
  if (!photo) return;
  wantedThreshold = undefined;
  say(action.action === "outline" ? "Outlining. The first time, this downloads a model of 150 MB." : "");
  $("stage").ariaBusy = ++waitingCount > 0;
  return (edits = edits.then(async () => {
    const address = photoAddress(photo.row.photo);
    try {
      photo.state = await call(address, { ...action, seen: photo.state.version });
      if (action.action === "outline") say();
    } catch (error) {
      say(`Not saved for ${photo.row.photo}. ${error.message}`);
      photo.state = await call(address).catch(() => photo.state);
    }
    list.update(photo.state.row);
    draw(photo);
    $("stage").ariaBusy = --waitingCount > 0;
  }));
}

// Only the slider's latest place is asked for.
async function preview(threshold) {
  const photo = open, isBusy = wantedThreshold !== undefined;
  wantedThreshold = threshold;
  for (let asked; photo && !isBusy && wantedThreshold !== undefined && wantedThreshold !== asked; ) {
    const action = { action: "threshold", threshold: (asked = wantedThreshold), is_preview: true, seen: photo.state.version };
    const state = await call(photoAddress(photo.row.photo), action).catch(() => null);
    if (state && photo === open && wantedThreshold !== undefined) {
      stage.outline(state, tools.colourOf);
      panel.showFigures(state);
    }
  }
  if (!isBusy) wantedThreshold = undefined;
}

async function load(wanted) {
  run = await call("photos");
  $("run-name").textContent = run.name;
  document.querySelector("button[data-tool=outline]").hidden = !run.can_outline;
  tools.colours = run.colours;
  tools.offer(run.classes);
  list.load(run.photos, run.stages, wanted);
}

addEventListener("beforeunload", (event) => waitingCount && event.preventDefault());
bindKeys(tools);
await load(decodeURIComponent(location.hash.slice(1))).catch(({ message }) => say(message));
followStatus((stamp) => {
  if (!run || stamp === run.stamp) return;
  run.stamp = stamp;
  load(list.current?.photo);
});
