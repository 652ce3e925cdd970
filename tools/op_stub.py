"""Prints python/milane/_ops.pyi, from the op definitions of the `milane` that it imports.

usage: PYTHONPATH=build/python python tools/op_stub.py > python/milane/_ops.pyi
"""

from milane._signatures import WITH_BLOCKS, WITH_SEVERAL_RESULTS, Parameter, definitions

HEADER = """\
# Written by tools/op_stub.py from the op definitions.
# ruff: noqa: E501
# fmt: off

from ._var import Operand, Var

class Ops:
"""


def spell(parameter: Parameter) -> str:
    if not parameter.is_optional:
        return f"{parameter.name}: Operand"
    default = parameter.plain_default()
    return f"{parameter.name}: Operand{' | None' if default is None else ''} = {default!r}"


def stub() -> str:
    lines = [HEADER]
    for kind, parameters in definitions("ios18").items():
        if kind not in WITH_BLOCKS:
            spelled = ", ".join(["self", *map(spell, parameters.values()), "*, name: str | None"])
            result = "list[Var]" if kind in WITH_SEVERAL_RESULTS else "Var"
            lines.append(f"    def {kind}({spelled} = None) -> {result}: ...\n")
    return "".join(lines)


if __name__ == "__main__":
    print(stub(), end="")
