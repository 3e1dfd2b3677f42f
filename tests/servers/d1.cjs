// Serves one D1 database through the proxy Worker and through d1-api.mjs. Started by d1.sh.
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { Miniflare } = require("miniflare");

const [token, ...ports] = process.argv.slice(2);
const [api, proxy, tls, bare] = ports.map(Number);
const host = "127.0.0.1";
const shipped = "../../stores/d1/proxy/worker.mjs";

const worker = (name, file, port, bindings) => ({
  name,
  modules: true,
  script: readFileSync(join(__dirname, file), "utf8"),
  compatibilityDate: "2026-04-01",
  d1Databases: { DB: "idempot" },
  bindings,
  unsafeDirectSockets: [{ host, port }],
});

new Miniflare({
  // Either would call Cloudflare.
  cf: false,
  telemetry: { enabled: false },
  // The main socket leads to the first Worker.
  host,
  port: tls,
  httpsKeyPath: "server.key",
  httpsCertPath: "server.pem",
  workers: [
    worker("proxy", shipped, proxy, { TOKEN: token }),
    worker("bare", shipped, bare, {}),
    worker("api", "d1-api.mjs", api, { TOKEN: token }),
  ],
}).ready.then(() => console.log("ready"));
