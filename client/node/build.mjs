// Builds the package in a clone. npm runs this when it installs the folder, and before it packs it.

import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, existsSync, rmSync } from "node:fs";
import process from "node:process";

/** Standard output is npm's, which prints the tarball's name there. */
const TO_STDERR = { stdio: /** @type {[0, 2, 2]} */ ([0, 2, 2]) };

function compileTypeScript() {
  // npm does not install the tools of a folder that another project depends on.
  if (!existsSync("node_modules/typescript")) {
    execSync("npm ci --prefix . --global=false --include=dev --ignore-scripts", TO_STDERR);
  }
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], TO_STDERR);
}

function compileRust() {
  const profile = process.env.BLOOMSMITH_CARGO_PROFILE || "release";
  const format = "--message-format=json-render-diagnostics";
  const words = ["build", "--locked", "-p", "bloomsmith-node", "--profile", profile, format];
  const messages = execFileSync("cargo", words, {
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  // Only cargo knows where its target directory is.
  const library = /"[^"]*bloomsmith_node\.(so|dylib|dll)"/.exec(messages);
  if (!library) throw new Error("cargo built no library");
  // Writing over a library that a process has loaded would crash that process.
  rmSync("bloomsmith.node", { force: true });
  copyFileSync(String(JSON.parse(library[0])), "bloomsmith.node");
}

compileTypeScript();
compileRust();
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) copyFileSync(`../../${licence}`, licence);
