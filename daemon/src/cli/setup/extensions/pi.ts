// Wakes Pi when one of roomd's background waits is over.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { asksForWakeUp, awaitWakeUp, isWaitTool, markCall } from "./roomd/wake-up.ts";

const waitToolOf = (server: string) => `mcp__${server}__thread_wait`;

export default function (pi: ExtensionAPI): void {
  const session = new AbortController();

  pi.on("tool_call", (event, context) => {
    if (!isWaitTool(event.toolName, waitToolOf)) {
      return;
    }
    // In the other modes, Pi exits or is taken to be finished when its turn ends.
    const canWake = context.mode === "tui" && asksForWakeUp(event.input);
    markCall(event.input, canWake ? context.sessionManager.getSessionId() : undefined);
  });

  pi.on("tool_result", (event) => {
    if (!isWaitTool(event.toolName, waitToolOf)) {
      return;
    }
    const wake = (content: string) =>
      pi.sendMessage(
        { customType: "roomd", content, display: true },
        { triggerTurn: true, deliverAs: "followUp" },
      );
    awaitWakeUp(event.structuredContent, wake, session.signal);
  });

  pi.on("session_shutdown", () => session.abort());
}
