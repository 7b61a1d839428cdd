// Light or dark: the system's choice, until the person makes another.

import { useEffect, useState } from "./html.js";
import { theme } from "./storage.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const current = () => theme.get() ?? systemTheme();

function apply() {
  document.documentElement.dataset.theme = current();
  changes.dispatchEvent(new Event("change"));
}

systemIsDark.addEventListener("change", apply);
apply();

export function switchTheme() {
  const next = current() === "dark" ? "light" : "dark";
  theme.set(next === systemTheme() ? null : next);
  apply();
}

export function useTheme() {
  const [name, setName] = useState(current);
  useEffect(() => {
    const follow = () => setName(current());
    changes.addEventListener("change", follow);
    return () => changes.removeEventListener("change", follow);
  }, []);
  return name;
}
