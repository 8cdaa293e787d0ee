// Which files count as credentials: by name, by place, or by being the same file as one that does.

import { type BigIntStats, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

/**
 * Secret at any depth, with all that lies below. Case is ignored, as macOS ignores it. The agents'
 * settings files hold their servers' keys: a test beside `roomd setup`'s table checks for each.
 */
const NAMES = [
  ".aws",
  ".azure",
  ".cargo/credentials",
  ".cargo/credentials.toml",
  ".claude",
  ".claude.json",
  ".codex",
  ".config/devin",
  ".config/gcloud",
  ".config/gh",
  ".config/opencode",
  ".credentials.json",
  ".cursor/mcp.json",
  ".devin/config.json",
  ".devin/config.local.json",
  ".devin/mcp_config.json",
  ".devin/mcp_config.local.json",
  ".docker",
  ".gemini",
  ".git-credentials",
  ".gnupg",
  ".kube",
  ".mcp.json",
  ".netrc",
  ".npmrc",
  ".password-store",
  ".pgpass",
  ".pi/agent",
  ".pi/mcp.json",
  ".pypirc",
  ".ssh",
  ".vault-token",
  ".vscode/mcp.json",
  "auth.json",
  "Code/User/mcp.json",
  "devin/config.json",
  "devin/mcp_config.json",
  "id_dsa",
  "id_ecdsa",
  "id_ed25519",
  "id_rsa",
  "Library/Keychains",
  "opencode.json",
  "opencode.jsonc",
  "opencode/config.json",
];

/** Settings files whose names say nothing once a variable has moved their folder. */
const MOVABLE = [
  { variable: "CODEX_HOME", file: "config.toml" },
  { variable: "PI_CODING_AGENT_DIR", file: "mcp.json" },
];

/** `.env*`, and every process's own folder, which holds its environment, arguments and memory. */
const PATTERNS = [/\/\.env/, /^\/proc\/(\d+|self|thread-self)\//];

/** Agents that keep ordinary checkouts in a `worktrees` folder beside their keys. */
const WITH_WORKTREES = [".claude", ".codex"];

/** People keep instructions beside an agent's keys, and link to them from other agents. */
const INSTRUCTIONS = /^(AGENTS|AGENTS\.override|CLAUDE)\.md$/i;

export class Secrets {
  readonly #cwd: string;
  readonly #places: string[];
  #identities: Set<string> | undefined;

  constructor(cwd: string, places: string[]) {
    this.#cwd = cwd;
    const moved = MOVABLE.flatMap(({ variable, file }) => {
      const folder = process.env[variable];
      return folder ? [join(folder, file)] : [];
    });
    this.#places = [...places, ...moved].map((place) => resolve(place));
  }

  /** Whether this absolute path leads to a secret. One that cannot be resolved counts as one. */
  has(path: string): boolean {
    try {
      const real = realPath(path);
      return this.#isNamed(path) || this.#isNamed(real) || lineage(real).some(this.#isAlias, this);
    } catch {
      return true;
    }
  }

  /** The same for a context file, which may lie in a secret folder if it really is instructions. */
  hasContext(path: string): boolean {
    const real = attempt(() => realPath(path));
    return real && INSTRUCTIONS.test(basename(real)) ? this.#isAlias(real) : this.has(path);
  }

  #isNamed(path: string): boolean {
    const folded = WITH_WORKTREES.reduce(
      (rest, agent) => rest.replaceAll(`/${agent}/worktrees/`, "/"),
      `${path}/`.toLowerCase(),
    );
    return (
      NAMES.some((name) => folded.includes(`/${name.toLowerCase()}/`)) ||
      PATTERNS.some((pattern) => pattern.test(folded)) ||
      this.#places.some((place) => folded.startsWith(`${place}/`.toLowerCase()))
    );
  }

  /** Catches a hard link to a secret, and the target of a secret that is itself a link. */
  #isAlias(path: string): boolean {
    this.#identities ??= this.#survey();
    const found = identity(path);
    return found !== undefined && this.#identities.has(found);
  }

  /** The secrets in the usual places, and the files directly in those that are folders. */
  #survey(): Set<string> {
    const nearby = [homedir(), ...lineage(this.#cwd)]
      .flatMap(children)
      .filter((path) => !INSTRUCTIONS.test(basename(path)) && this.#isNamed(path));
    const roots = [...this.#places, ...nearby];
    const files = roots
      .flatMap(children)
      .filter((path) => !INSTRUCTIONS.test(basename(path)) && entryAt(path)?.isFile());
    // A folder of worktrees is secret only in part, which its name decides.
    const whole = roots.filter((path) => !WITH_WORKTREES.includes(basename(path)));
    return new Set([...whole, ...files].flatMap((path) => identity(path) ?? []));
  }
}

/** Like `realpath`, but the end of the path, or of a link's target, need not exist yet. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (!isAbsence(error)) {
      throw error;
    }
  }
  const folder = realPath(dirname(path));
  const entry = join(folder, basename(path));
  const target = attempt(() => readlinkSync(entry));
  return target === undefined ? entry : realPath(resolve(folder, target));
}

function isAbsence(error: unknown): boolean {
  const { code } = error as NodeJS.ErrnoException;
  return code === "ENOENT" || code === "ENOTDIR";
}

/** The path and each folder above it. */
function lineage(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...lineage(parent)];
}

function children(folder: string): string[] {
  return attempt(() => readdirSync(folder))?.map((name) => join(folder, name)) ?? [];
}

function identity(path: string): string | undefined {
  const entry = entryAt(path);
  return entry && `${entry.dev}:${entry.ino}`;
}

function entryAt(path: string): BigIntStats | undefined {
  return attempt(() => statSync(path, { bigint: true }));
}

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
