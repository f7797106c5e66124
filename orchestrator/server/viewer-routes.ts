import { escapeJsonControls } from "../input/json-escape.ts";
import { buildPageDocument } from "../viewer/page-document.ts";
import type { RunCatalog } from "../viewer/run-catalog.ts";
import type { Route } from "./listener.ts";
import type { TokenValidator } from "./token.ts";

/** Returns the page route and one /api route per catalog query. No route accepts a file path. */
export function createViewerRoutes(catalog: RunCatalog, isTokenValid: TokenValidator, live: boolean): Route[] {
  const renderPage: Route["handleRequest"] = () => {
    const { policy, start, end } = buildPageDocument(live ? "live" : "server");
    const headers = { "content-security-policy": `${policy}; frame-ancestors 'none'` };
    return { type: "text/html; charset=utf-8", body: start + end, headers };
  };
  const apiRoutes = Object.entries(catalog.answers).map(
    ([name, handleQuery]): Route => ({
      path: `/api/${name}`,
      isTokenValid,
      // A missing parameter matches no run or record, which the catalog reports.
      handleRequest: async ({ query }) => ({
        type: "application/json",
        body: escapeJsonControls(JSON.stringify(await handleQuery(Object.fromEntries(query) as never))),
      }),
    }),
  );
  return [{ path: "/", isTokenValid, handleRequest: renderPage }, ...apiRoutes];
}
