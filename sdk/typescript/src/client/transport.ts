// One HTTP exchange, with no knowledge of the API.

import { LinkedController } from "./signals.js";

export interface HttpRequest {
  baseUrl: string;
  method: string;
  /** The path and query, encoded. */
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
  timeoutMs: number;
  signal: AbortSignal | undefined;
}

export interface HttpResponse {
  status: number;
  retryAfter: string | null | undefined;
  body: string;
}

/** It rejects only if no whole response came. */
export type Transport = (request: HttpRequest) => Promise<HttpResponse>;

export const fetchTransport: Transport = async ({ baseUrl, method, path, headers, body, timeoutMs, signal }) => {
  const controller = new LinkedController(signal);
  const timer = setTimeout(() => controller.abort(new Error("timed out")), timeoutMs);
  try {
    return await readResponse(await fetch(baseUrl + path, { method, headers, body, signal: controller.signal }));
  } finally {
    clearTimeout(timer);
    controller.release();
  }
};

export async function readResponse(response: Response): Promise<HttpResponse> {
  return { status: response.status, retryAfter: response.headers.get("retry-after"), body: await response.text() };
}
