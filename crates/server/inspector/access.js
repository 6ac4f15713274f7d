// Who has signed in, and what the server says that they may do. The server enforces it: the page only
// leaves out the controls that would be refused.

const access = {
  /** The answer of `GET /v1/server`, while someone is signed in. */
  server: null,

  get token() {
    return sessionStorage.getItem("token");
  },

  /** The tenant that the page's address names, for the server's own token. */
  get namedTenant() {
    return new URLSearchParams(location.search).get("tenant") || undefined;
  },

  get tenant() {
    return this.server.token?.tenant ?? this.namedTenant;
  },

  /** Whether the token has any of these scopes. */
  allows(...scopes) {
    const { token } = this.server;
    return !token || scopes.some((scope) => token.scopes.includes(scope));
  },

  /** The one session that the token is limited to, if it is. */
  get onlySession() {
    return this.server.token?.session;
  },
};
