// The `outlast` program that npm installs along with this SDK, in a package for each platform.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const PLATFORM_PACKAGE = `outlast-${process.platform}-${process.arch}`;

/**
 * Its path, or undefined if the SDK was installed alone. This does not ask the module resolver, because
 * Bun's would fetch a missing package from the registry.
 */
export function packagedProgram(): string | undefined {
  // A bundler may have left this file with no address.
  if (!import.meta.url?.startsWith("file:")) return undefined;
  const name = process.platform === "win32" ? "outlast.exe" : "outlast";
  let folder = dirname(fileURLToPath(import.meta.url));
  // It stops at the last `node_modules`: a folder above that, such as /tmp, may be another user's.
  while (folder.includes("node_modules")) {
    const modules = basename(folder) === "node_modules" ? folder : join(folder, "node_modules");
    const program = join(modules, PLATFORM_PACKAGE, "bin", name);
    if (existsSync(program)) return program;
    folder = dirname(folder);
  }
  return undefined;
}
