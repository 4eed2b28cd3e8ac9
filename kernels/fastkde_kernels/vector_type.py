"""Teaches Numba a SIMD vector: arithmetic, comparisons, `min`, `max`, `abs` and `math.sqrt` act on every lane.

A number beside a vector is copied to all lanes. LLVM splits a vector of any length into the host's registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INDEX, len(lanes)), lanes))


def broadcast(builder: Any, number: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(number.type, 1), None), number, INDEX(0))
    return shuffle(builder, single, single, [0] * lanes)


def as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    return broadcast(builder, context.cast(builder, value, given, wanted.element), wanted.lanes)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], flags: tuple[str, ...] = ()) -> Any:
    """Call the LLVM intrinsic `name`, in which {} stands for the type of the first vector among the arguments."""
    typed = next((value.type for value in arguments if isinstance(value.type, ir.VectorType)), arguments[0].type)
    suffix = f"v{typed.count}{typed.element.intrinsic_name}" if isinstance(typed, ir.VectorType) else "f64"
    signature = ir.FunctionType(result, [value.type for value in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm." + name.format(suffix))
    return builder.call(function, arguments, fastmath=flags)


def first_vector(arguments: Any) -> VectorType | None:
    return next((argument for argument in arguments if isinstance(argument, VectorType)), None)


def _define(function: Any, emit: Callable[..., Any], operands: int = 2, gives_mask: bool = False) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, keywords: Any) -> Any:
            vector = first_vector(arguments)
            if vector is None or any(isinstance(other, VectorType) and other != vector for other in arguments):
                return None
            return (VectorType(types.boolean, vector.lanes) if gives_mask else vector)(*arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = first_vector(signature.args)
        assert vector is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(as_vector(context, builder, value, given, vector) for value, given in pairs))

    infer_global(function)(Typing)
    mixed = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    for pattern in mixed if operands == 2 else [(VectorType,)]:
        lower_builtin(function, *pattern)(lower)


for _name, _emit in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
}.items():
    _define(getattr(operator, f"__{_name}__"), _emit)
    _define(getattr(operator, f"__i{_name}__"), _emit)

for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), 2, True)

_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(operator.neg, ir.IRBuilder.fneg, 1)
_define(operator.invert, ir.IRBuilder.not_, 1)
_define(abs, lambda builder, a: call_llvm(builder, "fabs.{}", a.type, [a]), 1)
_define(math.sqrt, lambda builder, a: call_llvm(builder, "sqrt.{}", a.type, [a]), 1)
_define(math.floor, lambda builder, a: call_llvm(builder, "floor.{}", a.type, [a]), 1)
