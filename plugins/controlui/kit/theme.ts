import { Store } from "./state";

const key = "chela.theme";

export const theme = new Store("system");

export function setTheme(name: string): void {
  localStorage.setItem(key, name);
  theme.set(name);
}

/** Applies the theme that was chosen, in this tab or another. A console calls it once. */
export function followTheme(): void {
  const load = () => theme.set(localStorage.getItem(key) ?? "system");
  theme.watch(() => (document.documentElement.dataset.theme = theme.value));
  addEventListener("storage", load);
  load();
}
