// What roomd's extensions for Pi and OpenCode share.
//
// An extension marks each `thread_wait {background: true}` whose conversation it can wake. roomd
// then answers with the path of a file, and writes the wake-up there when the wait is over.

import { type FSWatcher, readFileSync, watch } from "node:fs";
import { dirname } from "node:path";

const CONVERSATION_ARGUMENT = "roomd_conversation";

/** `roomd setup` adds the names of the client's other entries for roomd. */
const SERVER_NAMES = ["room"];

/** Covers a file system that reports no changes, and a machine that has run out of watches. */
const CHECK_INTERVAL_MS = 30_000;

/** Global, because a project and its user may each have a copy of the extension loaded. */
const shared = globalThis as { roomdAwaitedFiles?: Set<string> };
shared.roomdAwaitedFiles ??= new Set();
const awaitedFiles = shared.roomdAwaitedFiles;

/** `toolOf` gives the client's name for a server's `thread_wait`. */
export function isWaitTool(tool: string, toolOf: (server: string) => string): boolean {
  // Clients differ in which punctuation they keep.
  const plain = (name: string) => name.replace(/\W/g, "_");
  return SERVER_NAMES.some((server) => plain(toolOf(server)) === plain(tool));
}

export function asksForWakeUp(args: Record<string, unknown>): boolean {
  return String(args.background) === "true";
}

/** Tells roomd which conversation can be woken. With `undefined`, none can. */
export function markCall(args: Record<string, unknown>, conversation: string | undefined): void {
  if (conversation === undefined) {
    delete args[CONVERSATION_ARGUMENT];
  } else {
    args[CONVERSATION_ARGUMENT] = conversation;
  }
}

/** Calls `wake` once with the wake-up that this MCP result promises, if it promises one. */
export function awaitWakeUp(
  result: unknown,
  wake: (text: string) => void,
  signal?: AbortSignal,
): void {
  const promised = result as { structuredContent?: { wake_up_file?: unknown } } | undefined;
  const file = promised?.structuredContent?.wake_up_file;
  if (typeof file !== "string" || awaitedFiles.has(file)) {
    return;
  }
  awaitedFiles.add(file);

  let isOver = false;
  const stop = () => {
    isOver = true;
    watcher?.close();
    clearInterval(timer);
    signal?.removeEventListener("abort", giveUp);
  };
  const giveUp = () => {
    stop();
    awaitedFiles.delete(file);
  };
  const check = () => {
    const text = isOver ? undefined : readIfWritten(file);
    if (text !== undefined) {
      stop();
      wake(text);
    }
  };
  const watcher = watchFolder(dirname(file), check);
  const timer = setInterval(check, CHECK_INTERVAL_MS).unref();
  signal?.addEventListener("abort", giveUp);
  check();
}

function watchFolder(folder: string, onChange: () => void): FSWatcher | undefined {
  try {
    return watch(folder, { persistent: false }, onChange).on("error", onChange);
  } catch {
    // The timer finds the file.
    return undefined;
  }
}

function readIfWritten(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}
