// Gives idempot's D1 store a way to the database that Cloudflare's API rate limit does not cover.
// It takes and answers the batch form of that API's query endpoint.

/**
 * @typedef {object} Env
 * @property {D1Database} [DB] The database that holds the records.
 * @property {string} [TOKEN] The secret that callers present as a bearer token.
 *
 * @typedef {{ sql: string, params: string[] }} Query
 */

const MAX_QUERIES = 100;

/** @satisfies {ExportedHandler<Env>} */
export default {
  async fetch(request, { DB, TOKEN }) {
    if (!TOKEN) return failure(401, "the Worker has no TOKEN secret");
    const presented = request.headers.get("Authorization") ?? "";
    if (!(await isSame(presented, `Bearer ${TOKEN}`))) return failure(401, "wrong token");
    if (!DB) return failure(404, "the Worker has no D1 binding named DB");
    if (request.method !== "POST") return failure(405, "use POST");

    /** @type {{ batch?: unknown } | null} */
    let body;
    try {
      body = await request.json();
    } catch {
      return failure(400, "the body is not JSON");
    }
    const batch = body?.batch;
    if (!Array.isArray(batch) || !batch.every(isQuery)) {
      return failure(400, "the body needs a batch of { sql, params }");
    }
    if (batch.length === 0 || batch.length > MAX_QUERIES) {
      return failure(400, `a batch has 1 to ${MAX_QUERIES} queries`);
    }

    try {
      const statements = batch.map(({ sql, params }) => DB.prepare(sql).bind(...params));
      // Without a session, every query goes to the primary, and never to a replica that may lag.
      const result = await DB.batch(statements);
      return Response.json({ success: true, errors: [], result });
    } catch (error) {
      // The store tells a passing failure from a lasting one by D1's message.
      return failure(500, error instanceof Error ? error.message : String(error));
    }
  },
};

/**
 * Compares digests, so that the time taken tells neither the token's content nor its length.
 * @param {string} presented
 * @param {string} expected
 */
async function isSame(presented, expected) {
  return crypto.subtle.timingSafeEqual(await digest(presented), await digest(expected));
}

/** @param {string} text */
function digest(text) {
  return crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
}

/**
 * @param {{ sql?: unknown, params?: unknown } | null} query
 * @returns {query is Query}
 */
function isQuery(query) {
  return (
    typeof query?.sql === "string" &&
    Array.isArray(query.params) &&
    query.params.every((param) => typeof param === "string")
  );
}

/**
 * @param {number} status
 * @param {string} message
 */
function failure(status, message) {
  return Response.json({ success: false, errors: [{ message }] }, { status });
}
