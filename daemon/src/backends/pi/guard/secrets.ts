// Which files count as credentials: by name, by place, or by being the same file as one that does.

import { type BigIntStats, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

/** What counts as secret. The daemon has the list, in `core/secrets/paths.rs`. */
export interface SecretRules {
  /** Secret at any depth, with all that lies below. Case is ignored. */
  names: string[];
  /** Regular expressions over a path in lower case that ends in a slash. */
  patterns: string[];
  /** Agents that keep ordinary checkouts in a `worktrees` folder beside their keys. */
  withWorktrees: string[];
  /** Files and folders that are secret whatever they are called. */
  places: string[];
}

/** People keep instructions beside an agent's keys, and link to them from other agents. */
const INSTRUCTIONS = /^(AGENTS|AGENTS\.override|CLAUDE)\.md$/i;

export class Secrets {
  readonly #cwd: string;
  readonly #rules: SecretRules;
  readonly #patterns: RegExp[];
  readonly #places: string[];
  #identities: Set<string> | undefined;

  constructor(cwd: string, rules: SecretRules) {
    this.#cwd = cwd;
    this.#rules = rules;
    this.#patterns = rules.patterns.map((pattern) => new RegExp(pattern));
    this.#places = rules.places.map((place) => resolve(place));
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
    const folded = this.#rules.withWorktrees.reduce(
      (rest, agent) => rest.replaceAll(`/${agent}/worktrees/`, "/"),
      `${path}/`.toLowerCase(),
    );
    return (
      this.#rules.names.some((name) => folded.includes(`/${name.toLowerCase()}/`)) ||
      this.#patterns.some((pattern) => pattern.test(folded)) ||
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
    const whole = roots.filter((path) => !this.#rules.withWorktrees.includes(basename(path)));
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
