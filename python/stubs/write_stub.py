"""Write the type stubs of the op table and of the lazy names: write_stub.py EXTENSION STUB."""

import importlib.util
import runpy
import sys
import textwrap
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

# In the order of ArgKind and of ResultKind.
ARGUMENT_TYPES = (
    "Tensor",
    "_Operand",
    "_Operand",
    "builtins.int",
    "builtins.float",
    "builtins.bool",
    "_Ints",
    "Sequence[Tensor]",
    "_types.dtype",
    "_Device",
    "_types.layout",
    "_types.memory_format",
    "Literal['floor', 'trunc'] | None",
    "str",
    "Sequence[builtins.float]",
    "Generator",
    "Any",
)
RESULT_TYPES = (
    "None",
    "Tensor",
    "builtins.bool",
    "builtins.int",
    "_Number",
    "_types.dtype",
    "tuple[Tensor, ...]",
    "tuple[Tensor, ...]",
    "builtins.float",
    "Size",
    "Any",
)
# The table knows only that these give a Python object.
OBJECT_RESULTS = {
    "get_default_device": "_types.device",
    "instruction_set": "str",
    "manual_seed": "Generator",
    "numpy": "NDArray[Any]",
    "register_hook": "RemovableHandle",
    "register_post_accumulate_grad_hook": "RemovableHandle",
    "supported_instruction_sets": "Sequence[str]",
}
# The type of these methods' results depends on their argument, so the template declares them.
IN_TEMPLATE = ("size", "stride")
PROPERTIES = {
    "shape": "Size",
    "dtype": "_types.dtype",
    "device": "_types.device",
    "layout": "_types.layout",
    "ndim": "builtins.int",
    "T": "Tensor",
    "mT": "Tensor",
    "H": "Tensor",
    "mH": "Tensor",
    "real": "Tensor",
    "imag": "Tensor",
    "grad_fn": "_Node | None",
    "retains_grad": "builtins.bool",
    "is_cpu": "builtins.bool",
    "is_cuda": "builtins.bool",
    "output_nr": "builtins.int",
    "is_meta": "builtins.bool",
    "is_quantized": "builtins.bool",
    "is_leaf": "builtins.bool",
    "_base": "Tensor | None",
    "_version": "builtins.int",
}
ASSIGNING_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
)
OTHER_OPERATORS = ("matmul", "rmatmul", "lt", "le", "gt", "ge")
UNARY_OPERATORS = ("neg", "pos", "abs", "invert")


class Parameter(NamedTuple):
    name: str
    default: str
    kind: int
    optional: bool
    variadic: bool
    keyword_only: bool

    def declare(self, spread: bool) -> str:
        if self.variadic and spread:
            item = "builtins.int" if ARGUMENT_TYPES[self.kind] == "_Ints" else "Tensor"
            return f"*{self.name}: {item}"
        annotation = ARGUMENT_TYPES[self.kind]
        if annotation == "_Ints" and not self.variadic:
            annotation += " | builtins.int"
        annotation += " | None" if self.optional or annotation == "_types.memory_format" else ""
        return f"{self.name}: {annotation}" + (" = ..." if self.default else "")


def record_name(fields: str) -> str:
    return "_" + "".join(field.title().replace("_", "") for field in fields.split(", "))


def record_classes(ops: Any) -> str:
    field_lists = {overload[3] for op in ops for overload in op[2]} - {""}
    return "\n".join(
        f"class {record_name(fields)}(NamedTuple):\n"
        + "".join(f"    {field}: Tensor\n" for field in fields.split(", "))
        for fields in sorted(field_lists)
    )


def declarations(name: str, is_method: bool, overload: Any) -> list[str]:
    """One overload's parameter lists and result: two of them, if it takes sizes either way."""
    described, kind, takes_out, fields, _ = overload
    result = record_name(fields) if fields else OBJECT_RESULTS.get(name, RESULT_TYPES[kind])
    parameters = [Parameter(*fields) for fields in described][is_method:]
    found = []
    for spread in (False, True) if any(p.variadic for p in parameters) else (False,):
        positional = [p.declare(spread) for p in parameters if not p.keyword_only]
        named = [p.declare(spread) for p in parameters if p.keyword_only]
        if takes_out:
            target = "Tensor" if result == "Tensor" else "Sequence[Tensor]"
            named.append(f"out: {target} | None = ...")
        star = ["*"] if named and not spread else []
        listed = ", ".join(["self"] * is_method + positional + star + named)
        found.append(f"({listed}) -> {result}")
    return found


def definitions(name: str, is_method: bool, overloads: Any) -> str:
    forms = [form for overload in overloads for form in declarations(name, is_method, overload)]
    doc = " ".join(overload[-1] for overload in overloads).strip()
    body = f'\n    """{doc}"""' if doc else " ..."
    prefix = "@overload\n" if len(forms) > 1 else ""
    return "\n".join(f"{prefix}def {name}{form}:{body}" for form in forms)


def built_in_members() -> list[str]:
    operators = [prefix + name for name in ASSIGNING_OPERATORS for prefix in ("", "r", "i")]
    return [
        *(f"@property\ndef {name}(self) -> {kind}: ..." for name, kind in PROPERTIES.items()),
        *(f"def __{name}__(self) -> Tensor: ..." for name in UNARY_OPERATORS),
        *(
            f"def __{name}__(self, other: _Side, /) -> Tensor: ..."
            for name in (*operators, *OTHER_OPERATORS)
        ),
    ]


def lazy_names() -> str:
    table = runpy.run_path(str(Path(__file__).parents[1] / "rushlight/_imports/_lazy.py"))
    homes = {"rushlight": table["SUBMODULES"]}
    homes |= {f"rushlight.{home}": names for home, names in table["MEMBERS"].items()}
    found = [(home, name) for home, names in homes.items() for name in names.split()]
    imports = "".join(f"from {home} import {name}\n" for home, name in found)
    return f"{imports}\n__all__ = {[name for _, name in found]}\n"


def main(extension: str, stub: str) -> None:
    spec = importlib.util.spec_from_file_location("rushlight._C", extension)
    if spec is None:
        raise SystemExit(f"{extension} is not an extension module")
    module = importlib.util.module_from_spec(spec)
    ops = module._describe_ops()
    methods = built_in_members()
    methods += [definitions(*op) for op in ops if op[1] and op[0] not in IN_TEMPLATE]
    template = Template(Path(__file__).with_name("_C.pyi.in").read_text(encoding="utf-8"))
    text = template.substitute(
        names=module.__all__,
        records=record_classes(ops),
        methods=textwrap.indent("\n".join(methods), "    "),
        functions="\n".join(definitions(*op) for op in ops if not op[1]),
    )
    Path(stub).write_text(text, encoding="utf-8")
    Path(stub).with_name("_lazy_names.pyi").write_text(lazy_names(), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
