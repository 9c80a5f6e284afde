// A finished reading on the gateway: its replay with review and take-over, or first the choice to answer unseen.
import { get, imageLoader, post } from "./api.js";
import { fill, h } from "./dom.js";
import { dialogForm, field, form, goToDesk, nameInput, smallPage } from "./forms.js";
import { replayTools, showReplays, topBar } from "./replay.js";
import { reviewControls } from "./review.js";

const seenKey = (id) => `voxtrail.seen.${id}`;

export const homeLink = () => h("nav", h("a", { href: "./" }, "All readings"));

function takeOverDialog(id, step) {
  const name = nameInput();
  dialogForm(
    `Take over from step ${step}`,
    "Open the study",
    async () => goToDesk(await post(`records/${id}/take-over`, { person: name.value, step })),
    h(
      "p.quiet",
      "The real study opens as it was after this step. What you do is logged apart; this record stays as it is.",
    ),
    field("Your name", name),
  );
}

export async function showRecord(id, beside) {
  const ids = beside ? [id, beside] : [id];
  const [replays, reviews] = await Promise.all([
    get(`records/${id}/replays${beside ? `?beside=${beside}` : ""}`),
    beside ? null : get(`records/${id}/reviews`),
  ]);
  const sources = replays.map((replay, side) => ({
    replay,
    load: imageLoader(`records/${ids[side]}`),
    takeOver: replay.integrity.status !== "corrupt" && ((step) => takeOverDialog(ids[side], step)),
    ...(reviews && reviewControls(id, replay, reviews)),
  }));
  for (const each of ids) localStorage.setItem(seenKey(each), "yes");
  document.title = `${replays[0].case ?? "Study reading"} · Voxtrail`;
  fill(document.body, topBar(homeLink(), replayTools(sources)));
  showReplays(document.body, sources);
}

/** Fetches nothing that the reader did or said. */
export async function showChoice(id) {
  const { case: label, reader, questions } = await get(`records/${id}/brief`);
  const name = nameInput();
  const readFirst = async () => goToDesk(await post(`records/${id}/read-first`, { person: name.value }));
  const reveal = h("a", { href: `?record=${id}` }, "Show its answer now");
  const choice = localStorage.getItem(seenKey(id))
    ? [h("p.quiet", "Its answer has been shown in this browser, so you cannot give yours unseen here."), reveal]
    : [
        h(
          "p.quiet",
          "You may read the study and give your own answer first. Nothing of theirs is shown until you have.",
        ),
        form(readFirst, field("Your name", name), h("p.buttons", h("button.primary", "Read it myself first"), reveal)),
      ];
  const asked = questions.map(({ text }) => h("p.sentence", text));
  fill(
    document.body,
    topBar(homeLink()),
    smallPage(label ?? "Review", h("p.quiet", `Read by ${reader}`), asked, choice),
  );
}
