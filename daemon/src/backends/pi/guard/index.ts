// The Pi extension that keeps credential files from a task's model. The daemon embeds this folder,
// and sends no prompt until it sees the command that is registered last.

import {
  type ExtensionAPI,
  getAgentDir,
  loadProjectContextFiles,
} from "@earendil-works/pi-coding-agent";
import { guardedGrep } from "./grep.ts";
import { vetPath } from "./paths.ts";
import { reapCommandsIfPiDies } from "./reaper.ts";
import { type SecretRules, Secrets } from "./secrets.ts";

/** What only the daemon knows. It arrives as JSON in `PI_ROOMD_GUARD`. */
interface Policy {
  secrets: SecretRules;
  /** The ripgrep program, if the task may use `grep`. */
  rg: string | null;
  /** Whether the task may run commands. */
  shell: boolean;
}

const FILE_TOOLS = new Set(["read", "grep", "find", "ls", "edit", "write"]);

export default function guard(pi: ExtensionAPI): void {
  const policy: Policy = JSON.parse(process.env.PI_ROOMD_GUARD ?? "");
  const cwd = process.cwd();
  const places = [...policy.secrets.places, getAgentDir()];
  const secrets = new Secrets(cwd, { ...policy.secrets, places });
  if (secrets.has(cwd)) {
    throw new Error("cwd lies in a folder of credentials, where the task could read nothing");
  }

  // Whatever this handler throws becomes the call's error, so a bug here denies access.
  pi.on("tool_call", ({ toolName, input }) => {
    if (FILE_TOOLS.has(toolName)) {
      const call = input as { path?: string };
      call.path = vetPath(call.path || ".", { cwd, secrets, creates: toolName === "write" });
    }
  });

  // Pi would follow an AGENTS.md that links to a secret, so it runs with --no-context-files, and
  // the harmless ones are put back here.
  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    const found = loadProjectContextFiles({ cwd, agentDir: getAgentDir() });
    systemPromptOptions.contextFiles = found.filter((file) => !secrets.hasContext(file.path));
  });

  if (policy.rg) {
    pi.registerTool(guardedGrep(policy.rg, cwd, secrets));
  }
  if (policy.shell) {
    reapCommandsIfPiDies();
  }
  pi.registerCommand("roomd-guard", {
    description: "Shows that roomd's credential guard has loaded",
    handler: async () => {},
  });
}
