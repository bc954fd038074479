"""The package as it is installed: its stub, its imports and the examples in the manual."""

import ast
import re
from pathlib import Path

import pytest
import troupe
from host_support import output_of

ROOT = Path(__file__).parents[2]
PACKAGE = Path(troupe.__file__).parent
STUB = ast.parse((PACKAGE / "_host.pyi").read_text())


def python_fences(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def promised_output(example):
    """A comment after a call that prints, or that runs a coroutine, is a line of output."""
    return re.findall(r"(?:print|asyncio\.run)\(.*\)  # (.*)", example)


def test_the_readmes_examples_print_what_they_say():
    examples = [each for each in python_fences("README.md") if "troupe.Runtime" in each]
    assert examples
    for each in examples:
        assert output_of(each).splitlines() == promised_output(each) != []


def test_the_manuals_examples_run(tmp_path):
    """Each goes on from the one before. Those that name a GPU are left out."""
    examples = [each for each in python_fences("docs/python.md") if "cuda" not in each]
    program = "\n".join(examples)
    assert output_of(f"""
        import ast, asyncio, os
        os.chdir({str(tmp_path)!r})
        asyncio.run(eval(compile({program!r}, "manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)))
        """).splitlines() == promised_output(program)


def test_importing_it_loads_little():
    assert output_of("""
        import sys, troupe
        troupe._library.library()
        print(sorted({"asyncio", "numpy", "torch"} & set(sys.modules)))
        print(len({line.split()[-1] for line in open("/proc/self/maps") if "libtroupe.so" in line}))
        """).split() == ["[]", "1"]
    assert (PACKAGE / "py.typed").exists()


def test_each_error_code_has_its_class():
    codes = (ROOT / "include/troupe/error.hpp").read_text().split("enum class errc")[1]
    names = re.findall(r"^  (\w+)(?: = 1)?,", codes.split("};")[0], re.M)
    assert troupe._errors.BY_CODE == {
        code: getattr(troupe, name.title().replace("_", "")) for code, name in enumerate(names, 1)
    }


def public(names):
    return {name for name in names if not name.startswith("_")}


def definitions(scope):
    kinds = ast.ClassDef, ast.FunctionDef
    return {each.name: each for each in scope.body if isinstance(each, kinds)}


def parameters(function):
    """Their names and kinds, and which have defaults."""
    given = function.args
    return (
        [each.arg for each in given.posonlyargs + given.args],
        len(given.defaults),
        given.vararg is not None,
        [each.arg for each in given.kwonlyargs],
        [each is not None for each in given.kw_defaults],
    )


def assert_alike(declared, actual):
    if any(ast.unparse(each) == "property" for each in declared.decorator_list):
        assert isinstance(actual, property), declared.name
        return
    signature = re.sub(r"\\=?\d+", "...", actual.__nb_signature__[0][0])
    assert parameters(declared) == parameters(ast.parse(f"{signature}: ...").body[0]), signature


def test_the_stub_has_what_the_package_exports():
    assert public(definitions(STUB)) == public(dir(troupe._host)) <= set(troupe.__all__)


@pytest.mark.parametrize("name", sorted(public(definitions(STUB))))
def test_the_stub_matches_the_module(name):
    declared, actual = definitions(STUB)[name], getattr(troupe, name)
    if isinstance(declared, ast.FunctionDef):
        return assert_alike(declared, actual)
    members = definitions(declared)
    assert public(members) == public(vars(actual))
    for each in public(members) | ({"__dlpack__"} & set(members)):
        assert_alike(members[each], getattr(actual, each))
    assert all(hasattr(actual, each) for each in set(members) - {"__buffer__"})  # From Python 3.12.


def test_the_stub_has_every_setting():
    fields = re.findall(
        r"^  (?!static|std::function|//)\S.* (\w+)(?:\{.*\}| = .*);$",
        (ROOT / "include/troupe/config.hpp").read_text(),
        re.M,
    )
    declared = definitions(definitions(STUB)["Runtime"])["__init__"].args.kwonlyargs
    assert [each.arg for each in declared] == ["shared", *fields]
    for each in fields:
        with pytest.raises(TypeError, match="^(?!Runtime has no setting)"):
            troupe.Runtime(**{each: object()})
