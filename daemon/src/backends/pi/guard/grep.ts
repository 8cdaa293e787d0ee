// Replaces Pi's `grep`, which prints lines from any secret below the folder it searches. Matches are
// dropped file by file before they are counted, so not even a "limit reached" tells of a secret, and
// the model keeps its own glob.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { basename, dirname, normalize, resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import {
  createGrepToolDefinition,
  DEFAULT_MAX_BYTES,
  type GrepToolInput,
  truncateLine,
} from "@earendil-works/pi-coding-agent";
import type { Secrets } from "./secrets.ts";

type GrepTool = ReturnType<typeof createGrepToolDefinition>;

/** Ripgrep gives `bytes`, in base64, for what is not UTF-8. */
interface RgText {
  text?: string;
  bytes?: string;
}

type RgEvent =
  | { type: "begin"; data: { path: RgText } }
  | { type: "match" | "context"; data: { lines: RgText; line_number: number } }
  | { type: "end" | "summary" };

interface Line {
  matches: boolean;
  shown: string;
}

const DEFAULT_LIMIT = 100;

export function guardedGrep(rg: string, cwd: string, secrets: Secrets): GrepTool {
  return {
    ...createGrepToolDefinition(cwd),
    async execute(_id, input, signal) {
      const target = resolve(cwd, input.path ?? ".");
      // Ripgrep matches a glob from its own directory.
      const [folder, operand] = statSync(target).isDirectory()
        ? [target, "."]
        : [dirname(target), `./${basename(target)}`];
      const search = spawn(rg, [...flags(input), "--", input.pattern, operand], {
        cwd: folder,
        stdio: ["ignore", "pipe", "pipe"],
        signal,
      });
      const lines = visibleLines(createInterface({ input: search.stdout }), folder, secrets);
      const [found, complaint] = await Promise.all([
        gather(lines, Math.max(1, Math.floor(input.limit ?? DEFAULT_LIMIT))).finally(() => {
          search.kill();
          search.stdout.destroy();
        }),
        text(search.stderr),
        once(search, "close"),
      ]);
      if (!found && complaint) {
        throw new Error(complaint.trim());
      }
      return { content: [{ type: "text", text: found || "No matches found" }], details: undefined };
    },
  };
}

function flags({ glob, ignoreCase, literal, context }: GrepToolInput): string[] {
  // A complaint about an ignore file quotes it, and that file may be a link to a secret.
  const flags = ["--no-config", "--no-messages", "--json", "--line-number", "--hidden"];
  if (ignoreCase) {
    flags.push("--ignore-case");
  }
  if (literal) {
    flags.push("--fixed-strings");
  }
  if (glob) {
    // Ripgrep never matches a leading "./".
    flags.push(`--glob=${glob.replace(/^(!?)(\.\/)+/, "$1")}`);
  }
  if (context && context >= 1) {
    flags.push(`--context=${Math.min(Math.floor(context), DEFAULT_MAX_BYTES)}`);
  }
  return flags;
}

async function* visibleLines(
  output: AsyncIterable<string>,
  folder: string,
  secrets: Secrets,
): AsyncGenerator<Line> {
  let file: string | undefined;
  for await (const record of output) {
    const event: RgEvent = JSON.parse(record);
    if (event.type === "begin") {
      // A name that is not UTF-8 cannot be checked, so its file is left out too.
      const name = event.data.path.text;
      file = name && !secrets.has(resolve(folder, name)) ? normalize(name) : undefined;
    } else if (file && (event.type === "match" || event.type === "context")) {
      const { lines, line_number } = event.data;
      const line = lines.text ?? Buffer.from(lines.bytes ?? "", "base64").toString();
      const matches = event.type === "match";
      const mark = matches ? ":" : "-";
      const clipped = truncateLine(line.replace(/\r?\n$/, "")).text;
      yield { matches, shown: `${file}${mark}${line_number}${mark} ${clipped}` };
    }
  }
}

async function gather(lines: AsyncIterable<Line>, limit: number): Promise<string> {
  let found = "";
  let count = 0;
  for await (const { matches, shown } of lines) {
    if (matches && ++count > limit) {
      return `${found}\n[${limit} matches limit reached. Raise limit, or narrow the search]`;
    }
    if (found.length + shown.length > DEFAULT_MAX_BYTES) {
      return `${found}\n[Size limit reached. Narrow the search]`;
    }
    found += `${shown}\n`;
  }
  return found.trimEnd();
}
