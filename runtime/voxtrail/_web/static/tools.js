// What a click on the picture does.
import { button, fill, h } from "./dom.js";

/** On a fused picture, the series in colour is the one that a person means to measure. */
const measured = (tile) => tile.fusion?.series ?? tile.series;

const TOOLS = [
  {
    label: "Go to",
    action: "zoom",
    hint: "Wheel: slices. Drag: window. Click: go to that place.",
    args: ([at], tile, { state }) => ({ at, series: tile.series, plane: tile.plane, field_mm: state.field_mm }),
  },
  {
    label: "Point",
    action: "locate",
    hint: "Click to read the value at a place.",
    withModel: "Click a place to show it to the model, then say what you want to know.",
    args: ([at], tile) => ({ at, series: measured(tile) }),
  },
  {
    label: "Mark",
    action: "bookmark",
    hint: "Click a finding to record it.",
    option: { name: "Label", value: "finding", maxlength: 200 },
    args: ([at], _tile, { option }) => ({ at, label: option.value }),
  },
  {
    label: "Distance",
    action: "measure_distance",
    clicks: 2,
    hint: "Click both ends.",
    args: (points) => ({ points }),
  },
  {
    label: "Angle",
    action: "measure_angle",
    clicks: 3,
    hint: "Click an end, the vertex, then the other end.",
    args: (points) => ({ points }),
  },
  {
    label: "Region",
    action: "measure_region",
    hint: "Click the centre of a sphere. When fused, it measures the series in colour.",
    option: { name: "Radius, mm", type: "number", value: 10, min: 0.1, max: 200, step: "any" },
    args: ([at], tile, { option }) => ({ at, series: measured(tile), radius_mm: option.valueAsNumber }),
  },
  {
    label: "Outline",
    action: "draw_mask",
    clicks: Number.POSITIVE_INFINITY,
    hint: "Click around a finding on one slice.",
    args: (points) => ({ frame: points[0].frame, polygon: points.map(({ x, y }) => [x, y]) }),
  },
  {
    label: "Segment",
    action: "segment_at",
    hint: "Click on or near a lesion to outline it in 3D. When fused, it uses the series in colour.",
    args: ([at], tile) => ({ at, series: measured(tile) }),
  },
];

export class Tools {
  #session;
  #viewport;
  #buttons = new Map();
  #tool = null;
  #option = null;
  #places = [];
  #finish = button("Close the outline", () => this.#use(), { hidden: true });
  #help = h("p.help");

  constructor(session, viewport) {
    [this.#session, this.#viewport] = [session, viewport];
    for (const tool of TOOLS.filter(({ action }) => session.allows(action))) {
      this.#buttons.set(
        tool,
        button(tool.label, () => this.#choose(tool)),
      );
    }
    this.element = h(
      "fieldset.tools",
      { "aria-label": "Tools" },
      h("div.choices", ...this.#buttons.values()),
      this.#help,
    );
    viewport.onPlace = (place, tile) => this.#add(place, tile);
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.#setPlaces([]));
    session.watch(() => {
      this.element.disabled = !session.free;
    });
    this.#rest();
  }

  #rest() {
    this.#choose(this.#buttons.has(TOOLS[0]) ? TOOLS[0] : { hint: "Wheel: slices. Drag: window." });
  }

  /** The next click gives an action its place. */
  askPlace(action, args) {
    this.#choose({ action, once: true, hint: "Now click the place.", args: ([at]) => ({ ...args, at }) });
    this.#viewport.surface.focus();
  }

  #choose(tool) {
    this.#tool = tool;
    for (const [each, element] of this.#buttons) element.ariaPressed = each === tool;
    const { name, ...attributes } = tool.option ?? {};
    this.#option = name && h("input", { required: true, ...attributes });
    const hint = (this.#session.view.copilot && tool.withModel) || tool.hint;
    fill(this.#help, name && h("label", name, this.#option), h("span", hint), this.#finish);
    this.#setPlaces([]);
  }

  #setPlaces(places) {
    this.#places = places;
    this.#viewport.sketch(places);
    this.#finish.hidden = this.#tool.action !== "draw_mask" || places.length < 3;
  }

  #add(place, tile) {
    const { action, clicks = 1 } = this.#tool;
    if (!action || (this.#option && !this.#option.reportValidity())) return;
    // An outline's corners are pixels of one frame.
    const kept = action === "draw_mask" ? this.#places.filter(({ frame }) => frame === place.frame) : this.#places;
    this.#setPlaces([...kept, place]);
    if (this.#places.length >= clicks) this.#use(tile);
  }

  #use(tile) {
    const { action, args, once } = this.#tool;
    this.#session.act(action, args(this.#places, tile, { state: this.#session.view.state, option: this.#option }));
    this.#setPlaces([]);
    if (once) this.#rest();
  }
}
