// Spares a run what a clean run has already compiled and resolved.
// Node's own compile cache holds only top-level code, and none of Node's own modules, such as `fetch`.
"use strict";

const packs = require("./pack.cjs");

// The versions whose loaders loaders.cjs was written for.
const [OLDEST, NEWEST] = [20, 26];
const ES_UTILS = "internal/modules/esm/utils";
const FEWER_ROOTS = /^--use-openssl-ca  /;
// V8 starts to optimize so early that a short run pays for it and gains nothing. Hot code is still optimized.
// The collector's flags are left alone, since V8 can crash if they change once it has started.
const PATIENCE = ["--wasm-tiering-budget=2000000000", "--invocation-count-for-turbofan=60000"];
const PATIENCE_OF_20 = [PATIENCE[0], "--interrupt-budget=1350000"];

// `--expose-internals` is refused in NODE_OPTIONS, but the inspector shows what a function closes over.
function closedOverBy(given, depth) {
  const session = new (require("node:inspector").Session)();
  const ask = (method, details) => {
    let answer;
    session.post(method, details, (_, result) => (answer = result));
    return answer;
  };
  session.connect();
  try {
    process.replay = given;
    const { objectId } = ask("Runtime.evaluate", { expression: "process.replay" }).result;
    const { internalProperties } = ask("Runtime.getProperties", { objectId, ownProperties: true });
    ask("Runtime.callFunctionOn", {
      objectId: internalProperties.find(({ name }) => name === "[[Scopes]]").value.objectId,
      functionDeclaration: `function () { process.replay = this[${depth}].object }`,
    });
    return process.replay;
  } finally {
    delete process.replay;
    session.disconnect();
  }
}

function internals() {
  const { internalBinding, requireBuiltin, ...more } = closedOverBy(process.binding, 1);
  const { importModuleDynamicallyCallback: onImport } = closedOverBy(requireBuiltin(ES_UTILS).initializeESM, 0);
  const { source_text_module_default_hdo: markOfModules } = internalBinding("symbols");
  const isKnown = onImport && markOfModules && internalBinding("zlib").crc32;
  return isKnown && { internalBinding, requireBuiltin, onImport, ...more };
}

exports.use = function (folder, fills) {
  // A worker that is given this option fails, so it goes no further than this process.
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS?.replace(FEWER_ROOTS, "") ?? "";
  const major = parseInt(process.versions.node);
  if (major > NEWEST) return void require("node:module").enableCompileCache(folder);
  if (major < OLDEST) return;
  let node, pack;
  try {
    pack = fills ? packs.write(folder) : packs.read(folder);
    node = internals();
  } catch {
    return; // There is no pack, or no inspector.
  }
  if (!node) return;
  // First, since V8 takes only code that was compiled under the same flags.
  for (const flag of major < 22 ? PATIENCE_OF_20 : PATIENCE) node.internalBinding("v8").setFlagsFromString(flag);
  require("./loaders.cjs").install(node, pack);
};
