// One tool, on stdio; or with an address and a folder of TLS files, on HTTPS behind OAuth.
const fs = require("fs");
const sdk = process.env.SDK;
const load = (name) => require(`${sdk}/dist/cjs/${name}.js`);
const { McpServer } = load("server/mcp");

function serve(transport, answer) {
  const server = new McpServer({ name: "week", version: "1" });
  server.registerTool("lookup", { description: "Looks it up" }, () => ({ content: [{ type: "text", text: answer() }] }));
  return server.connect(transport);
}

const [mode, place, folder] = process.argv.slice(2);
if (mode === "stdio") {
  const { StdioServerTransport } = load("server/stdio");
  serve(new StdioServerTransport(), () => `${fs.readFileSync(`${place}/note`)} for ${process.env.TEAM}`);
} else {
  const express = require(`${sdk}/node_modules/express`);
  const { StreamableHTTPServerTransport } = load("server/streamableHttp");
  const provider = new (load("examples/server/demoInMemoryOAuthProvider").DemoInMemoryAuthProvider)();
  const origin = "https://mcp.corp.test";
  const app = express();
  app.get("/ping", (_, res) => res.send("up"));
  app.use(load("server/auth/router").mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl: new URL(`${origin}/mcp`) }));
  const signedIn = load("server/auth/middleware/bearerAuth").requireBearerAuth({
    verifier: provider,
    resourceMetadataUrl: `${origin}/.well-known/oauth-protected-resource/mcp`,
  });
  app.post("/mcp", signedIn, express.json(), async (req, res) => {
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await serve(transport, () => "the signed-in answer");
    await transport.handleRequest(req, res, req.body);
  });
  app.all("/mcp", (_, res) => res.sendStatus(405));
  const tls = { key: fs.readFileSync(`${folder}/key.pem`), cert: fs.readFileSync(`${folder}/cert.pem`) };
  require("https").createServer(tls, app).listen(443, place);
}
