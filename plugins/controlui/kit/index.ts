// The kit is what consoles share: the gateway's client, components and, in styles.css, their look.
// It knows no page. Nothing in it parses HTML, so what models, senders and tools wrote stays text.
export * from "./chart";
export * from "./components";
export * from "./editor";
export * from "./format";
export * from "./gateway";
export * from "./icons";
export * from "./markdown";
export * from "./overlays";
export * from "./state";
export * from "./theme";
