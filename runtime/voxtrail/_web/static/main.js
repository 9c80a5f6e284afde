// Chooses the page from the address, and asks for the token when there is none.
import { get, Refused, token } from "./api.js";
import { showDesk } from "./desk.js";
import { fill, h } from "./dom.js";
import { field, form, smallPage } from "./forms.js";
import { showHome } from "./home.js";
import { showChoice, showRecord } from "./record.js";
import { topBar } from "./replay.js";

const TOKEN_FRAGMENT = "#token=";

function showSignIn(complaint) {
  const input = h("input", { type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" });
  const signIn = async () => {
    token.set(input.value.trim());
    await get("home").catch((error) => {
      token.forget();
      throw error.status === 401 ? new Error("That is not this gateway's token.") : error;
    });
    location.reload();
  };
  const fields = [field("Access token", input, "from whoever started the gateway"), h("button.primary", "Sign in")];
  fill(document.body, topBar(), smallPage("Sign in", complaint && h("p.quiet", complaint), form(signIn, fields)));
}

function showPage() {
  const query = new URLSearchParams(location.search);
  const id = (name) => query.get(name) && encodeURIComponent(query.get(name));
  if (id("desk")) return showDesk(id("desk"));
  if (id("review")) return showChoice(id("review"));
  if (id("record")) return showRecord(id("record"), id("beside"));
  return showHome();
}

window.addEventListener("hashchange", () => location.hash.startsWith(TOKEN_FRAGMENT) && location.reload());
if (location.hash.startsWith(TOKEN_FRAGMENT)) {
  token.set(decodeURIComponent(location.hash.slice(TOKEN_FRAGMENT.length)));
  history.replaceState(null, "", location.pathname + location.search);
}
try {
  if (token.get()) await showPage();
  else showSignIn();
} catch (error) {
  if (error instanceof Refused && error.status === 401) showSignIn("The gateway's token has changed.");
  else {
    const back = h("a", { href: "./" }, "All readings");
    fill(document.body, topBar(), smallPage("This page cannot be shown", h("p.problem", error.message), back));
  }
}
