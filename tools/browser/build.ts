// Builds each folder named web under plugins/ and tools/ into the dist beside it, which Go embeds. One with an
// index.html is a console; one with a main.ts or main.tsx is a plugin's module, built as main.js and
// main.css. Arguments narrow the build to the folders whose paths contain them.
import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "vite";

const wanted = process.argv.slice(2);
const folders = ["plugins", "tools"]
  .flatMap((top) => readdirSync(top, { recursive: true, encoding: "utf8" }).map((path) => join(top, path)))
  .filter((path) => path.endsWith("/web") && (wanted.length === 0 || wanted.some((part) => path.includes(part))))
  .map((path) => resolve(path));

for (const root of folders.sort()) {
  const entry = ["index.html", "main.tsx", "main.ts"].map((name) => join(root, name)).find(existsSync);
  if (!entry) continue;
  const asModule = {
    input: entry,
    preserveEntrySignatures: "allow-extension",
    output: { entryFileNames: "main.js", chunkFileNames: "[name].js", assetFileNames: "[name][extname]" },
  } as const;
  await build({
    root,
    base: "./",
    configFile: false,
    logLevel: "warn",
    resolve: {
      alias: { "chela/kit.css": resolve("plugins/controlui/kit/styles.css"), "chela/kit": resolve("plugins/controlui/kit/index.ts") },
    },
    esbuild: { legalComments: "eof" },
    build: {
      outDir: "../dist",
      emptyOutDir: true,
      target: "es2022",
      modulePreload: false,
      license: { fileName: "licenses.txt" },
      assetsInlineLimit: 0,
      reportCompressedSize: false,
      rollupOptions: entry.endsWith(".html") ? {} : asModule,
    },
  });
}
