// The D1 query endpoint of Cloudflare's API, as its reference describes it, with the limits that
// miniflare does not enforce.

const PATH =
  "/client/v4/accounts/0123456789abcdef0123456789abcdef" +
  "/d1/database/00000000-0000-4000-8000-000000000001/query";

const failure = (status, code, message) =>
  Response.json({ success: false, errors: [{ code, message }], result: null }, { status });

export default {
  async fetch(request, { DB, TOKEN }) {
    if (request.headers.get("Authorization") !== `Bearer ${TOKEN}`) {
      return failure(401, 10000, "Authentication error");
    }
    if (request.method !== "POST" || new URL(request.url).pathname !== PATH) {
      return failure(404, 7404, "The database could not be found");
    }
    if (request.headers.get("Content-Type") !== "application/json") {
      return failure(400, 7400, "The body must be JSON");
    }
    const body = await request.json();
    const statements = [];
    for (const { sql, params = [] } of body.batch ?? [body]) {
      if (params.length > 100 || params.some((param) => typeof param !== "string")) {
        return failure(400, 7400, "params takes up to 100 strings");
      }
      // A row is its parameters, a header and an expiry.
      if (sql.length > 100_000 || params.join("").length + 32 > 2_000_000) {
        return failure(400, 7500, "string or blob too big: SQLITE_TOOBIG");
      }
      statements.push(DB.prepare(sql).bind(...params));
    }
    try {
      const result = await DB.batch(statements);
      return Response.json({ success: true, errors: [], messages: [], result });
    } catch (error) {
      return failure(400, 7500, error.message.replace("D1_ERROR: ", ""));
    }
  },
};
