// JSON as the sender wrote it. What a person approves must be what will be sent.

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** Keeps the digits of integers past 2^53, such as account numbers, which a plain parse would round. */
export function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value,
  );
}

export function isObject(value) {
  return value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

/** Spells out characters that cannot be seen, or that would turn the text around them back to front. */
export function visible(text) {
  const spelt = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNSEEN, (found) => (found === "\n" ? found : found.split("").map(spelt).join("")));
}

export function jsonText(value, indent = 0) {
  return visible(JSON.stringify(value ?? null, null, indent));
}

/** As `jsonText`, but a string goes without its quotes. */
export function plainText(value) {
  return typeof value === "string" ? visible(value) : jsonText(value);
}

/** An id is any text, `constructor` included. */
export function lookUp(map, id) {
  return Object.hasOwn(map, id) ? map[id] : undefined;
}
