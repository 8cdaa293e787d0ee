// Turns the path that a model wrote into the one file that its tool will open.

import { statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { realPath, type Secrets } from "./secrets.ts";

interface Use {
  cwd: string;
  secrets: Secrets;
  /** The tool may create the file. */
  creates: boolean;
}

/** Returns an absolute path with no links in it, so that Pi opens exactly what was checked. */
export function vetPath(written: string, { cwd, secrets, creates }: Use): string {
  const path = resolve(cwd, expand(written));
  if (secrets.has(path)) {
    throw new Error(`Blocked: ${written} may hold credentials. Go on without it.`);
  }
  const real = realPath(path);
  const entry = statSync(real, { throwIfNoEntry: false });
  if (!entry && !creates) {
    // Pi would go on to try look-alike names, which nobody has checked.
    throw new Error(`Path not found: ${path}`);
  }
  if (entry && !entry.isFile() && !entry.isDirectory()) {
    throw new Error(`Blocked: ${written} is neither a file nor a folder.`);
  }
  return real;
}

function expand(written: string): string {
  if (written.startsWith("file://")) {
    return fileURLToPath(written);
  }
  const inHome = written === "~" || written.startsWith("~/");
  return inHome ? join(homedir(), written.slice(1)) : written;
}
