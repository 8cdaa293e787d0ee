// Makes one tool call with the official MCP SDK, gives one fixed answer to every form, and prints
// what it saw. The argument is JSON: {command, era, call, answer}.

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { command, era, call, answer } = JSON.parse(process.argv[2]);

const client = new Client(
  { name: "form-client", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" },
  },
);
const forms = [];
client.setRequestHandler("elicitation/create", (request) => {
  forms.push(request.params);
  return answer;
});

await client.connect(new StdioClientTransport({ command, env: process.env }));
const result = await client.callTool(call);
console.log(JSON.stringify({ era: client.getProtocolEra(), forms, result }));
await client.close();
