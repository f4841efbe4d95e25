// Gives Node's three loaders the code and the paths in a pack. Each does as usual with what the pack lacks.
// `node` holds the variables of Node's lib/internal/bootstrap/realm.js, and its handler of `import()`.
"use strict";

const { existsSync, readFileSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { setImmediate } = require("node:timers");
const { fileURLToPath } = require("node:url");

const BUILT_IN_NAMES = "exports, require, module, process, internalBinding, primordials";
const COMMON_NAMES = "exports, require, module, __filename, __dirname";
const isLibrary = (name) => name.includes("/node_modules/");

exports.install = function (node, pack) {
  const { internalBinding, requireBuiltin, BuiltinModule, ModuleWrap } = node;
  const { ContextifyScript } = internalBinding("contextify");
  const { natives } = internalBinding("builtins");
  const { crc32 } = internalBinding("zlib");
  const { source_text_module_default_hdo: ofModules, vm_dynamic_import_default_internal: ofScripts } =
    internalBinding("symbols");
  const { host_defined_option_symbol: mark } = internalBinding("util").privateSymbols;
  const { maybeCacheSourceMap } = requireBuiltin("internal/source_map/source_map_cache");
  // By the name of a library's file that is as it was: where each of its imports led.
  const importsOf = new Map();
  const existing = new Set();
  // Node marks its loaders' code with a symbol, which `import()` goes by. Restored code has another, or none.
  const marks = new Map();
  // Node's modules import one another in circles, so none may be loaded before its turn.
  const onLoad = new Map();

  // V8 checks only the length of the source.
  const keyOf = (name, source) => `${crc32(source, 0)} ${name}`;

  function whenLoaded(id, change) {
    const module = BuiltinModule.map.get(id);
    if (module?.loaded) change(module.exports);
    else onLoad.set(id, change);
  }

  // A script, since only that can give its code after it has run.
  function compileBody(key, name, source, names) {
    let entry = pack.find(key);
    if (!entry && !pack.add) return;
    const wrapped = `(function (${names}) {\n${source.startsWith("#!") ? `//${source.slice(2)}` : source}\n})`;
    let script;
    try {
      script = new ContextifyScript(wrapped, name, -1, 0, entry?.code, false, undefined, ofScripts);
    } catch {
      return; // Node reports the mistake, or finds that it is an ES module.
    }
    entry ??= pack.add(key, script);
    marks.set(name, ofScripts);
    if (isLibrary(name)) importsOf.set(name, entry.found);
    return { script, body: script.runInContext(null, -1, true, false, false) };
  }

  // Only from one library to another, since an agent may well move or write its own files.
  function recall(parent, request) {
    const found = importsOf.get(parent)?.get(request);
    if (!found || existing.has(found.file)) return found?.result;
    return existsSync(found.file) && existing.add(found.file) ? found.result : undefined;
  }

  function remember(parent, request, file, result) {
    if (pack.add && isLibrary(file)) importsOf.get(parent)?.set(request, { file, result });
  }

  function builtIn() {
    const { compileForInternalLoader: usual } = BuiltinModule.prototype;
    BuiltinModule.prototype.compileForInternalLoader = function () {
      if (this.loaded || this.loading) return this.exports;
      const { id } = this;
      const body = natives[id] && compileBody(id, `node:${id}`, natives[id], BUILT_IN_NAMES)?.body;
      if (body) {
        const load = id.startsWith("internal/deps/") ? node.requireWithFallbackInDeps : requireBuiltin;
        this.loading = true;
        try {
          body(this.exports, load, this, process, internalBinding, node.primordials);
          this.loaded = true;
        } finally {
          this.loading = false;
        }
        process.moduleLoadList.push(`NativeModule ${id}`);
      } else usual.call(this);
      onLoad.get(id)?.(this.exports);
      return this.exports;
    };
  }

  function commonJS() {
    const { kIsExecuting } = requireBuiltin("internal/modules/cjs/loader");
    const { makeRequireFunction } = requireBuiltin("internal/modules/helpers");
    const { _compile: compile } = Module.prototype;
    const { _resolveFilename: resolve } = Module;
    const wrapper = Module.wrap("");
    Module.prototype._compile = function (source, name, format) {
      const isPlain = typeof source === "string" && (format ?? "commonjs") === "commonjs";
      const made = isPlain && Module.wrap("") === wrapper && compileBody(keyOf(name, source), name, source, COMMON_NAMES);
      if (!made) return compile.apply(this, arguments);
      const { sourceURL, sourceMapURL } = made.script;
      if (sourceMapURL) maybeCacheSourceMap(name, source, this, false, sourceURL, sourceMapURL);
      this[kIsExecuting] = true;
      const { exports } = this;
      const result = made.body.call(exports, exports, makeRequireFunction(this), this, name, path.dirname(name));
      this[kIsExecuting] = false;
      return result;
    };
    Module._resolveFilename = function (request, parent, isMain, options) {
      const from = options?.paths || options?.conditions ? undefined : parent?.filename;
      let file = recall(from, request);
      if (!file) remember(from, request, (file = resolve.apply(this, arguments)), file);
      return file;
    };
  }

  function esModules(utils) {
    const { compileSourceTextModule: usual } = utils;

    function restored(url, source, context, code) {
      let module;
      try {
        module = new ModuleWrap(url, undefined, source, 0, 0, code);
      } catch {
        return; // The agent has changed one of V8's flags.
      }
      marks.set(module[mark], ofModules).set(url, ofModules);
      module[mark] = ofModules;
      if (context?.isMain) module.isMain = true;
      if (module.sourceMapURL) maybeCacheSourceMap(url, source, module, false, module.sourceURL, module.sourceMapURL);
      return module;
    }

    utils.compileSourceTextModule = function (url, source, loader, context) {
      if (!loader || !url.startsWith("file:")) return usual.apply(this, arguments);
      const key = keyOf(url, source);
      let entry = pack.find(key);
      const module = (entry && restored(url, source, context, entry.code)) ?? usual.apply(this, arguments);
      // A module that has run cannot give its code. V8 shares that code with a twin, which never runs.
      entry ??= pack.add?.(key, new ModuleWrap(url, undefined, source, 0, 0, ofModules));
      if (entry && isLibrary(url)) importsOf.set(url, entry.found);
      return module;
    };

    whenLoaded("internal/modules/esm/module_map", ({ ResolveCache: { prototype } }) => {
      const { get, set } = prototype;
      prototype.get = function (request, parent) {
        return get.call(this, request, parent) ?? recall(parent, request);
      };
      prototype.set = function (request, parent, result) {
        if (pack.add && result.url?.startsWith("file:")) remember(parent, request, fileURLToPath(result.url), result);
        return set.call(this, request, parent, result);
      };
    });

    // Node 20 goes to its thread pool four times for each file. Later versions read it at once.
    whenLoaded("internal/modules/esm/load", (reader) => {
      const { defaultLoad } = reader;
      if (!defaultLoad) return;
      reader.defaultLoad = async function (url, context) {
        const wouldRead = context?.format === "module" && !context.source && url.startsWith("file:");
        if (!wouldRead) return defaultLoad(url, context);
        await new Promise((resume) => setImmediate(resume));
        try {
          context = { ...context, source: readFileSync(new URL(url)) };
        } catch {
          // Node reports it.
        }
        return defaultLoad(url, context);
      };
    });
  }

  internalBinding("module_wrap").setImportModuleDynamicallyCallback((given, ...more) =>
    node.onImport(marks.get(given ?? more.at(-1)) ?? given, ...more),
  );
  builtIn();
  commonJS();
  whenLoaded("internal/modules/esm/utils", esModules);
};
