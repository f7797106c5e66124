const STORAGE_KEY = "proctor-theme";

/**
 * Ignores errors, because some browsers deny storage to `file:` pages. The theme then lasts until the page is closed.
 */
function accessStorage(callback: (storage: Storage) => void): void {
  try {
    callback(localStorage);
  } catch {}
}

/** Without a stored theme, the page follows the system preference. */
export function restoreTheme(): void {
  accessStorage((storage) => {
    document.documentElement.dataset.theme = storage.getItem(STORAGE_KEY) ?? "";
  });
}

export function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = isDark ? "light" : "dark";
  dataset.theme = theme;
  accessStorage((storage) => storage.setItem(STORAGE_KEY, theme));
}
