import { followTheme } from "chela/kit";
import { render } from "preact";
import "../kit/styles.css";
import "./slots.css";
import "./chat/chat.css";
import "./pages/pages.css";
import { gateway } from "./connection";
import { followModules } from "./modules";
import { followLinks } from "./router";
import { builtInPages, Shell } from "./shell";

followTheme();
followLinks();
followModules(builtInPages.map((page) => page.id));
gateway.connect();
render(<Shell />, document.body);
