"""The op methods of `Builder`. tools/op_stub.py writes _ops.pyi, which spells them out."""

from ._signatures import op_methods

Ops = type("Ops", (), op_methods())
