// The searchable list of readings. It shows no answers, so that a reviewer can still give their own first.
import { getBlob } from "./api.js";
import { button, counted, fill, h, section, when } from "./dom.js";
import { form } from "./forms.js";

const ROWS_AT_ONCE = 100;
const STATE_WORDS = { unfinished: "Unfinished", unreadable: "Unreadable" };

function searchText({ case: label, folder, reader, questions, reviewers, started_at, state }) {
  const reviewed = reviewers.length ? reviewers : ["unreviewed"];
  return [label, folder, reader, questions, reviewed, started_at, STATE_WORDS[state]].flat().join(" ").toLowerCase();
}

function readingRow(reading, chosen, onChoose) {
  const { id, folder, state, reader, questions, started_at, steps, reviewers } = reading;
  const title = reading.case ?? folder;
  const box = h("input", { type: "checkbox", checked: chosen.has(id), "aria-label": `Compare ${title}` });
  box.addEventListener("change", () => onChoose(id, box.checked));
  return h(
    "tr",
    h("td", box),
    h("td", h("a", { href: `?record=${id}`, title: folder }, title), h("p.asks", questions.join(" "))),
    h("td", reader, h("p.asks", started_at && `${when(started_at)} · ${counted(steps, "step")}`)),
    h(
      "td",
      state === "finished"
        ? h("a", { href: `?review=${id}` }, "Review")
        : h("span.badge.unfinished", STATE_WORDS[state]),
      h("p.asks", reviewers.length > 0 && `by ${reviewers.join(", ")}`),
    ),
  );
}

async function downloadReviews() {
  const href = URL.createObjectURL(await getBlob("reviews.csv"));
  h("a", { href, download: "reviews.csv" }).click();
}

export function readingList(readings) {
  const searchable = readings.map((reading) => [searchText(reading), reading]);
  const search = h("input", { type: "search", placeholder: "Search case, question or reader", "aria-label": "Search" });
  const [rows, foot, chosen] = [h("tbody"), h("p.quiet", { role: "status" }), new Set()];
  const openPair = () => location.assign(`?record=${[...chosen].join("&beside=")}`);
  const compare = button("Side by side", openPair, { disabled: true, title: "Tick two readings" });
  const choose = (id, on) => {
    if (on) chosen.add(id);
    else chosen.delete(id);
    compare.disabled = chosen.size !== 2;
  };
  const show = (limit) => {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = searchable.filter(([text]) => words.every((word) => text.includes(word)));
    fill(rows, ...found.slice(0, limit).map(([, reading]) => readingRow(reading, chosen, choose)));
    const more = found.length > limit && button("Show more", () => show(limit + ROWS_AT_ONCE));
    fill(foot, `${Math.min(found.length, limit)} of ${counted(readings.length, "reading")} `, more);
  };
  search.addEventListener("input", () => show(ROWS_AT_ONCE));
  show(ROWS_AT_ONCE);
  const headings = ["", "Case and question", "Read by", "Review"].map((text) => h("th", { scope: "col" }, text));
  return section(
    "readings",
    "Readings",
    h("div.controls", search, compare, form(downloadReviews, h("button", "Export reviews"))),
    h("table", h("thead", h("tr", headings)), rows),
    foot,
  );
}
