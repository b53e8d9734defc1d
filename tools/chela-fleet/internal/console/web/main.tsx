import { followTheme, useStore } from "chela/kit";
import "chela/kit.css";
import { render } from "preact";
import "./console.css";
import { followAddress } from "./router";
import { followSession, session } from "./server";
import { Shell } from "./shell";
import { SignIn } from "./signin";

function Console() {
  const { token, opening, problem } = useStore(session);
  if (opening) return <p class="empty loading">Signing in…</p>;
  return token ? <Shell key={token} /> : <SignIn problem={problem} />;
}

followTheme();
// This comes first, since it takes a link's token out of the address.
followSession();
followAddress();
render(<Console />, document.body);
