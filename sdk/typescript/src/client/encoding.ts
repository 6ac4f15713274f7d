/** `crypto.randomUUID` is not used, because a page that came over plain HTTP lacks it. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A browser has no `Buffer`. The bytes go in pieces, because a call takes only so many arguments. */
export function toBase64(bytes: Uint8Array): string {
  const pieceLength = 8_192;
  let binary = "";
  for (let start = 0; start < bytes.length; start += pieceLength) {
    binary += String.fromCharCode(...bytes.subarray(start, start + pieceLength));
  }
  return btoa(binary);
}

/** What the model reads of a tool's result: a string as it is, and anything else as JSON. */
export function resultText(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}
