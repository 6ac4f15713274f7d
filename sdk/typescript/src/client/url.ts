export interface UrlParameters {
  path?: Record<string, string | number>;
  query?: Record<string, unknown>;
}

export function formatPath(template: string, { path, query }: UrlParameters): string {
  const filled = template.replace(/\{(\w+)\}/g, (_, name: string) => {
    const value = String(path?.[name] ?? "");
    // A URL parser would resolve these, and the request would reach another route.
    if (value === "" || value === "." || value === "..") throw new TypeError(`"${value}" is not a valid ${name}`);
    return encodeURIComponent(value);
  });
  if (!query) return filled;
  const search = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) search.append(name, String(value));
  }
  const text = search.toString();
  return text ? `${filled}?${text}` : filled;
}
