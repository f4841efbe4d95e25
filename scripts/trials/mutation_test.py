"""Changes the matcher, the verdicts or redaction in one small way at a time, and sees whether a test notices.

Usage: python scripts/trials/mutation_test.py AREA RESULTS.json [--sample N] [--seed N] [--survivors]

Each mutant lives only in the memory of a forked pytest (so not on Windows), which runs the tests that reach
its line, quickest first, until one fails. Text, and so regular expressions, is not mutated.
A run goes on from RESULTS.json. With --survivors it tries again those that survived there.
"""

import argparse
import ast
import gc
import importlib
import json
import os
import pickle
import random
import signal
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import hypothesis
import pytest

ROOT = Path(__file__).resolve().parents[2]
AREAS = {
    "matcher": ("playback", "matcher origins canonical masks"),
    "verdicts": ("judge", "table causes effects storms output news ending steps clocks damage moments"),
    "redaction": ("cassette/redact", "[!_]*"),
}
SLOW_TESTS = ("test_command.py", "test_corpus.py", "test_sending.py")
OPPOSITES = [
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.BitOr, ast.BitAnd),
]
SWAPS = {**dict(OPPOSITES), **{b: a for a, b in OPPOSITES}}
CALL_SWAPS = {"any": "all", "all": "any", "min": "max", "max": "min", "sorted": "list", "reversed": "list"}


class Mutant(NamedTuple):
    path: Path
    top: ast.stmt
    """The function, method or module-level assignment that holds the node."""
    line: int
    node: ast.AST
    changed: ast.AST

    @property
    def name(self):
        before, after = (ast.unparse(each).split("\n")[0] for each in (self.node, self.changed))
        return f"{self.path.name}:{self.node.lineno}:{self.node.col_offset}  {before}  ->  {after}"


def altered(node, **fields):
    return type(node)(**{**dict(ast.iter_fields(node)), **fields})


def variants(node):
    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                yield altered(node, ops=[*ops[:at], SWAPS[type(op)](), *ops[at + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield altered(node, op=SWAPS[type(op)]())
        case ast.BoolOp(values=values):
            for at in range(len(values)):
                rest = values[:at] + values[at + 1 :]
                yield altered(node, values=rest) if rest[1:] else rest[0]
        case ast.UnaryOp(op=ast.Not() | ast.USub()):
            yield node.operand
        case ast.If() | ast.IfExp() if not isinstance(node.test, ast.NamedExpr):
            yield from (altered(node, test=ast.Constant(value)) for value in (True, False))
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Call(func=ast.Name(id=name)) if name in CALL_SWAPS:
            yield altered(node, func=ast.Name(CALL_SWAPS[name], ast.Load()))
        case ast.Call(func=ast.Attribute(attr="lower" | "strip" | "rstrip" | "removeprefix")):
            yield node.func.value
        case ast.Expr(value=ast.Call()) | ast.Break() | ast.Continue():
            yield ast.Pass()


def places(node, line):
    """Each node outside annotations, with the first line of its statement."""
    line = node.lineno if isinstance(node, ast.stmt) else line
    yield node, line
    signature = [getattr(node, field, None) for field in ("annotation", "returns")]
    for child in ast.iter_child_nodes(node):
        if child not in signature + getattr(node, "decorator_list", []) and type(child) is not ast.arguments:
            yield from places(child, line)


def mutants_of(path, tree):
    for statement in tree.body:
        is_class = isinstance(statement, ast.ClassDef)
        for top in statement.body if is_class else [statement]:
            if isinstance(top, ast.FunctionDef) or (isinstance(top, ast.Assign) and not is_class):
                for node, line in places(top, top.lineno):
                    yield from (Mutant(path, top, line, node, changed) for changed in variants(node))


def module_of(path):
    return importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


def codes_in(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)


def install(mutant, tree, functions):
    class Swap(ast.NodeTransformer):
        def visit(self, node):
            return (
                ast.copy_location(mutant.changed, node) if node is mutant.node else self.generic_visit(node)
            )

    tree, filename = ast.fix_missing_locations(Swap().visit(tree)), str(mutant.path)
    if isinstance(mutant.top, ast.Assign):
        later = [each for each in tree.body[tree.body.index(mutant.top) :] if isinstance(each, ast.Assign)]
        exec(compile(ast.Module(later, []), filename, "exec"), vars(module_of(mutant.path)))
        return
    line = min(each.lineno for each in [mutant.top, *mutant.top.decorator_list])
    key = (mutant.top.name, line)
    code = [c for c in codes_in(compile(tree, filename, "exec")) if (c.co_name, c.co_firstlineno) == key]
    functions[filename, *key].__code__ = code[0]


def in_child(work):
    """What `work` returns in a forked process, or None if it died."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(data) if data else None


def watch_lines(functions):
    """A set that gains each line of these functions as it runs."""
    monitoring, reached = sys.monitoring, set()
    tool, event = monitoring.COVERAGE_ID, monitoring.events.LINE
    monitoring.use_tool_id(tool, "mutation")
    monitoring.register_callback(tool, event, lambda code, line: reached.add((code.co_filename, line)))
    for function in functions:
        for code in (function.__code__, *codes_in(function.__code__)):
            monitoring.set_local_events(tool, code, event)
    return reached


class Trial:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, trees, mutants, results, results_file):
        self.trees, self.mutants, self.results, self.results_file = trees, mutants, results, results_file
        self.failed = False

    def pytest_collection(self):
        hypothesis.settings.register_profile(
            "unshrunk", hypothesis.settings(), phases=["explicit", "generate"]
        )
        hypothesis.settings.load_profile("unshrunk")

    def pytest_runtest_makereport(self, call):
        self.failed |= bool(call.excinfo) and not call.excinfo.errisinstance(pytest.skip.Exception)

    def passes(self, item, following):
        self.failed = False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        return not self.failed

    def survey(self, items, functions):
        """The cost of each passing test and the lines that it reaches, and the modules that they load."""
        tests, reached = [], watch_lines(functions.values())
        caches = [
            v for path in self.trees for v in vars(module_of(path)).values() if hasattr(v, "cache_clear")
        ]
        for index, (item, following) in enumerate(zip(items, [*items[1:], None], strict=True)):
            for cache in caches:
                cache.cache_clear()
            start = time.process_time()
            reached.clear()
            if self.passes(item, following):
                tests.append((time.process_time() - start, index, set(reached)))
        return sorted(tests), [name for name, module in sys.modules.items() if hasattr(module, "__file__")]

    def attempt(self, mutant, items, seconds, functions):
        signal.setitimer(signal.ITIMER_PROF, seconds)
        install(mutant, self.trees[mutant.path], functions)
        return "survived" if all(map(self.passes, items, [*items[1:], None])) else "killed"

    def pytest_runtestloop(self, session):
        functions = {
            (each.__code__.co_filename, each.__code__.co_name, each.__code__.co_firstlineno): each
            for each in gc.get_objects()
            if type(each) is FunctionType and Path(each.__code__.co_filename) in self.trees
        }
        gc.freeze()
        tests, modules = in_child(lambda: self.survey(session.items, functions))
        print(
            f"{len(tests)} of {len(session.items)} tests pass unmutated, and only they are used", flush=True
        )
        for name in modules:
            if name not in sys.modules:
                importlib.import_module(name)
        gc.freeze()
        for mutant in self.mutants:
            lines = {(str(mutant.path), line) for line in lines_of(mutant, self.trees[mutant.path])}
            chosen = [(cost, session.items[index]) for cost, index, reached in tests if reached & lines]
            seconds = 1 + 2 * sum(cost for cost, _ in chosen)
            work = partial(self.attempt, mutant, [item for _, item in chosen], seconds, functions)
            self.results[mutant.name] = in_child(work) or "died"
            self.results_file.write_text(json.dumps(self.results, indent=1))
        return True


def lines_of(mutant, tree):
    """A test must reach one of these to notice. For a constant, that is any line of its module."""
    if isinstance(mutant.top, ast.Assign):
        return range(tree.body[-1].end_lineno + 1)
    return range(mutant.line, mutant.node.lineno + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("area", choices=AREAS)
    parser.add_argument("results", type=Path)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--survivors", action="store_true")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT))
    package, names = AREAS[options.area]
    paths = sorted(path for name in names.split() for path in ROOT.glob(f"replay/{package}/{name}.py"))
    if any(Path(module_of(path).__file__) != path for path in paths):
        sys.exit(f"replay is not imported from {ROOT}")
    trees = {path: ast.parse(path.read_bytes()) for path in paths}
    everything = list({each.name: each for path in paths for each in mutants_of(path, trees[path])}.values())
    random.Random(options.seed).shuffle(everything)
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    wanted = "survived" if options.survivors else None
    mutants = [each for each in everything[: options.sample] if results.get(each.name) == wanted]
    print(f"{len(everything)} mutants in all, {len(mutants)} to try", flush=True)
    tests = [
        str(path) for path in sorted(ROOT.glob(f"tests/{package}/test_*.py")) if path.name not in SLOW_TESTS
    ]
    flags = ["-s", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:terminal", "-p", "no:logging"]
    flags += ["-o", "addopts=--import-mode=importlib"]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    status = pytest.main([*tests, *flags], [Trial(trees, mutants, results, options.results)])
    print(*sorted(name for name, fate in results.items() if fate == "survived"), sep="\n")
    print(dict(Counter(results.values())), "(died: out of time, or broken at import)")
    sys.exit(status)


if __name__ == "__main__":
    main()
