// What the browser keeps for us. Where it forbids storage, a value lasts until the page is reloaded.

function kept(storage, name) {
  const key = `keystate.${name}`;
  let value = null;
  try {
    value = window[storage].getItem(key);
  } catch {
    // Nothing was kept.
  }
  return {
    get: () => value,
    set(next) {
      value = next || null;
      try {
        if (value) window[storage].setItem(key, value);
        else window[storage].removeItem(key);
      } catch {
        // It stays in `value`.
      }
    },
  };
}

// Not a cookie, which the browser would add to other sites' requests, and gone when the tab closes.
export const token = kept("sessionStorage", "token");
export const personName = kept("localStorage", "name");
export const theme = kept("localStorage", "theme");
