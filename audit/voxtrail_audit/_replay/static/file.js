// Starts the self-contained page, whose data and images lie in inert script elements.
import { replayTools, showReplays, topBar } from "./replay.js";

function embeddedImage(sha256) {
  const holder = document.getElementById(sha256);
  return holder && `data:image/png;base64,${holder.textContent}`;
}

const embedded = JSON.parse(document.getElementById("replays").textContent).map((replay) => ({
  replay,
  load: embeddedImage,
}));
document.body.append(topBar(replayTools(embedded)));
showReplays(document.body, embedded);
