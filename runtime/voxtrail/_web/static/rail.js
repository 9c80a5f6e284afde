// The controls that choose what the viewer shows.
import { button, fill, h } from "./dom.js";
import { select } from "./forms.js";
import { moreActions } from "./more.js";

const PLANES = ["axial", "coronal", "sagittal"];
const CT_PRESETS = ["soft_tissue", "lung", "bone", "brain", "liver"];
const ZOOM_FACTOR = 1.5;
const MOST_COMPARED = 6;

const capitalised = (name) => name[0].toUpperCase() + name.slice(1).replace("_", " ");
const group = (title, ...children) =>
  children.flat().some(Boolean) && h("div.group", { role: "group", "aria-label": title }, h("h2", title), children);

function railGroups(session, viewport, tools) {
  const { series: all } = session.view;
  const current = () => viewport.tile ?? session.view.state ?? { series: all[0].info.id, plane: "axial" };
  const shown = current();
  const { info } = session.series(shown.series);
  // Worked out when the action's turn comes, since an earlier click may still be changing the series.
  const here = (more) => () => ({ series: current().series, plane: current().plane, ...more });
  const act = (action, args) => {
    viewport.adopt();
    session.act(action, args);
  };
  const control = (label, action, args, attributes = {}) =>
    session.allows(action) && button(label, () => act(action, args), attributes);
  const choice = (label, action, args, on) => control(label, action, args, { "aria-pressed": String(on) });
  const together = all.filter((each) => each.info.space === info.space);

  const seriesChoice = ({ name, info: { id, description } }) => {
    const detail = description.toLowerCase() !== name.toLowerCase() && h("small", description);
    return choice([name, detail], "select_series", { series: id }, id === shown.series);
  };
  const zoomed = (factor) => () => {
    const { rect, right_ras } = viewport.tile;
    const field = session.view.state.field_mm ?? Math.max(rect.width, rect.height) * Math.hypot(...right_ras);
    return here({ field_mm: Math.min(Math.max(Math.round(field * factor), 10), 2000) })();
  };
  const picker = (label, action, choices, value, args) => {
    if (!session.allows(action)) return null;
    const element = select(choices, { "aria-label": label, onchange: () => act(action, args(element.value)) });
    element.value = value;
    if (element.selectedIndex < 0) element.prepend(h("option", { selected: true, disabled: true }, "Set by hand"));
    return element;
  };
  const presets = ["auto", ...(info.unit === "HU" ? CT_PRESETS : [])].map((preset) => [preset, capitalised(preset)]);
  const overlays = together
    .filter((each) => each.info.id !== info.id)
    .map((each) => [each.info.id, `Fuse ${each.name}`]);
  const compared = together.slice(0, MOST_COMPARED).map((each) => each.info.id);
  const cursor = () => {
    const { series } = current();
    return { series, at: { ras: session.view.state.cursor_ras, series } };
  };
  return [
    group("Series", h("div.listed", all.map(seriesChoice))),
    group(
      "Plane",
      PLANES.map((plane) => choice(capitalised(plane), "scroll_to_slice", here({ plane }), plane === shown.plane)),
    ),
    group(
      "Display",
      picker("Window", "set_window", presets, shown.window?.preset ?? "", (preset) => here({ preset })),
      overlays.length > 0 &&
        picker("Fusion", "fuse", [["", "No fusion"], ...overlays], shown.fusion?.series ?? "", (id) => ({
          series: id || null,
        })),
      viewport.tile && [
        control("+", "zoom", zoomed(1 / ZOOM_FACTOR), { "aria-label": "Zoom in" }),
        control("−", "zoom", zoomed(ZOOM_FACTOR), { "aria-label": "Zoom out" }),
        control("Fit", "zoom", here()),
      ],
    ),
    group(
      "Layout",
      control("One slice", "scroll_to_slice", here()),
      viewport.tile && control("Three planes", "jump_to", cursor),
      control("Survey", "sweep", here({ count: 16 })),
      control("MIP", "project", () => ({ series: current().fusion?.series ?? current().series })),
      compared.length > 1 && control("Compare", "compare", { series: compared }),
      button("More…", () => moreActions(session, tools)),
    ),
  ];
}

export function rail(session, viewport, tools) {
  const element = h("fieldset.rail", { "aria-label": "View" });
  const draw = () => {
    const controls = () => [...element.querySelectorAll("button, select")];
    const name = (control) => control.ariaLabel ?? control.textContent;
    const focused = element.contains(document.activeElement) && name(document.activeElement);
    fill(element, railGroups(session, viewport, tools));
    controls()
      .find((control) => name(control) === focused)
      ?.focus();
  };
  session.watch(draw, () => {
    const { series, plane, window, fusion } = viewport.tile ?? {};
    // After a refusal a picker must go back to what is shown.
    const refusal = session.steps.at(-1)?.refused && session.steps.length;
    return [session.view.series.length, series, plane, window?.preset, fusion, refusal || 0];
  });
  session.watch(() => {
    element.disabled = !session.free;
  });
  return element;
}
