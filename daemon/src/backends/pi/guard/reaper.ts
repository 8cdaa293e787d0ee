// Pi starts each command in a session of its own, and ends it when Pi is asked to stop. If Pi
// crashes or is killed, nothing does, and the daemon never learns the command's process id. So each
// command gets a shell that waits on a pipe from Pi, and kills it if the pipe closes without a word.

import { type ChildProcess, spawn } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";

const SCRIPT = 'read -r finished || kill -s KILL -- "-$1"';

export function reapCommandsIfPiDies(): void {
  const reapers = new WeakSet<ChildProcess>();

  function watch(command: ChildProcess): void {
    const reaper = spawn("/bin/sh", ["-c", SCRIPT, "reaper", String(command.pid)], {
      stdio: ["pipe", "ignore", "ignore"],
      // Out of Pi's process group, so that it outlives a signal to the whole group.
      detached: true,
    });
    reapers.add(reaper);
    // Losing a reaper is no reason to lose the task.
    reaper.on("error", () => {});
    reaper.stdin.on("error", () => {});
    command.once("exit", () => reaper.stdin.end("\n"));
  }

  subscribe("child_process", (message) => {
    const child = (message as { process: ChildProcess }).process;
    child.once("spawn", () => {
      if (!reapers.has(child)) {
        watch(child);
      }
    });
  });
}
