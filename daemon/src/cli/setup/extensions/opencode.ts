// Wakes OpenCode when one of roomd's background waits is over.

import { isMainThread } from "node:worker_threads";
import { asksForWakeUp, awaitWakeUp, isWaitTool, markCall } from "./roomd/wake-up.ts";

const waitToolOf = (server: string) => `${server}_thread_wait`;

/** The part of OpenCode's client that is used here. A failed request resolves with `error`. */
interface Client {
  session: {
    get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }>;
    promptAsync(request: { path: { id: string }; body: Prompt }): Promise<{ error?: unknown }>;
  };
  app: {
    log(request: { body: { service: string; level: "error"; message: string } }): Promise<unknown>;
  };
}

/** What the person chose for a message. Left out, each falls back to OpenCode's default. */
interface Choices {
  agent?: string;
  model?: { providerID: string; modelID: string };
  variant?: string;
}

interface Prompt extends Choices {
  parts: { type: "text"; text: string }[];
}

interface ToolCall {
  tool: string;
  sessionID: string;
}

export const Roomd = async ({ client }: { client: Client }) => {
  // A wake-up must not take a conversation from the plan agent to one that may edit.
  const latestChoices = new Map<string, Choices>();

  async function canWake(id: string): Promise<boolean> {
    // Only the terminal interface runs plugins in a worker. `opencode run` exits with its turn.
    if (isMainThread) {
      return false;
    }
    // A subagent's parent would take the end of its turn for the end of its work.
    const { data } = await client.session.get({ path: { id } });
    return data !== undefined && data.parentID === undefined;
  }

  async function wake(id: string, text: string): Promise<void> {
    const body: Prompt = { ...latestChoices.get(id), parts: [{ type: "text", text }] };
    const { error } = await client.session
      .promptAsync({ path: { id }, body })
      .catch((error: unknown) => ({ error }));
    if (error !== undefined) {
      const message = `cannot wake ${id}: ${JSON.stringify(error)}`;
      await client.app.log({ body: { service: "roomd", level: "error", message } });
    }
  }

  return {
    "chat.message": async (input: Choices & { sessionID: string }) => {
      const { sessionID, agent, model, variant } = input;
      latestChoices.set(sessionID, { agent, model, variant });
    },

    "tool.execute.before": async (call: ToolCall, { args }: { args: Record<string, unknown> }) => {
      if (isWaitTool(call.tool, waitToolOf)) {
        const isWoken = asksForWakeUp(args) && (await canWake(call.sessionID));
        markCall(args, isWoken ? call.sessionID : undefined);
      }
    },

    "tool.execute.after": async (call: ToolCall, result: unknown) => {
      if (isWaitTool(call.tool, waitToolOf)) {
        awaitWakeUp(result, (text) => void wake(call.sessionID, text));
      }
    },
  };
};
