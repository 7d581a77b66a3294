"""The functions of `simd.py` as LLVM's portable vector instructions."""

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

# A block is three vectors, since LLVM takes apart one whose length is not a power of two.
_VECTORS, _VECTOR_BYTES = 3, 64
BYTES = _VECTORS * _VECTOR_BYTES  # Six AVX2 registers: enough to keep the arithmetic units busy.

F = TypeVar("F", bound=Callable[..., Any])


class BlockType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * _VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Block({dtype})")


@register_model(BlockType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: BlockType) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(vector, _VECTORS))


class _Call:
    """One call being compiled. Each public method emits the function of that name."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values = signature.args, values
        kinds = [kind for kind in (*self.kinds, signature.return_type) if type(kind) is BlockType]
        self.block = kinds[0]
        self.vector = context.get_value_type(self.block).element

    def load(self, checked: bool) -> Any:
        address, bytes_left = self._cell()
        if checked:
            spare, is_short = self._spare(bytes_left)
            with self.builder.if_then(is_short, likely=False):
                cgutils.memset(self.builder, spare, bytes_left.type(BYTES), 0)
                cgutils.raw_memcpy(self.builder, spare, address, bytes_left, 1)
            address = self.builder.select(is_short, spare, address)
        return self._packed(self.builder.load(at, align=4) for at in self._addresses(address))

    def store(self, checked: bool) -> Any:
        address, bytes_left = target, _ = self._cell()
        if checked:
            spare, is_short = self._spare(bytes_left)
            target = self.builder.select(is_short, spare, address)
        for vector, at in zip(self._vectors(3), self._addresses(target), strict=True):
            self.builder.store(vector, at, align=4)
        if checked:
            with self.builder.if_then(is_short, likely=False):
                cgutils.raw_memcpy(self.builder, address, spare, bytes_left, 1)
        return self.context.get_dummy_value()

    def filled(self) -> Any:
        return self._packed(self._vectors(1))

    def elementwise(self, combine: Any) -> Any:
        return self._packed(map(partial(combine, self.builder), self._vectors(0), self._vectors(1)))

    def folded(self, combine: Any) -> Any:
        vector = reduce(partial(combine, self.builder), self._vectors(0))
        while half := vector.type.count // 2:
            halves = (self._lanes(vector, range(first, first + half)) for first in (0, half))
            vector = combine(self.builder, *halves)
        return self.builder.extract_element(vector, cgutils.int32_t(0))

    def at_least(self) -> Any:
        builder, lanes, bits = self.builder, self.block.lanes, ir.IntType(64)(0)
        for i, pair in enumerate(zip(self._vectors(0), self._vectors(1), strict=True)):
            flags = builder.bitcast(builder.fcmp_ordered(">=", *pair), ir.IntType(lanes))
            shifted = builder.shl(builder.zext(flags, bits.type), bits.type(i * lanes))
            bits = builder.or_(bits, shifted)
        return bits

    def intrinsic(self, name: str) -> Any:
        kind = ir.FunctionType(self.vector, [self.vector])
        name = f"llvm.{name}.v{self.block.lanes}f{self.block.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self._packed(self.builder.call(function, [vector]) for vector in self._vectors(0))

    def two_to_the(self) -> Any:
        """Adding 2^52 leaves a whole number in the lowest bits, which then become the exponent."""
        builder, whole = self.builder, ir.VectorType(ir.IntType(64), self.block.lanes)
        sums = (builder.fadd(vector, self.vector(2.0**52 + 1023)) for vector in self._vectors(0))
        bits = (builder.shl(builder.bitcast(vector, whole), whole(52)) for vector in sums)
        return self._packed(builder.bitcast(vector, self.vector) for vector in bits)

    def _cell(self) -> tuple[Any, Any]:
        """Return the address of matrix[row, column], and the bytes from there to the end."""
        builder = self.builder
        matrix = self.context.make_array(self.kinds[0])(self.context, builder, self.values[0])
        row, column = self._number(1, types.intp), self._number(2, types.intp)
        at = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
        left = builder.mul(builder.sub(matrix.nitems, at), at.type(self.block.dtype.bitwidth // 8))
        return builder.gep(matrix.data, [at]), left

    def _spare(self, bytes_left: Any) -> tuple[Any, Any]:
        """Return room for a block on the stack, and whether the matrix has less than that."""
        size = _VECTORS * self.block.lanes
        spare = cgutils.alloca_once(self.builder, self.vector.element, size, zfill=False)
        return spare, self.builder.icmp_signed("<", bytes_left, bytes_left.type(BYTES))

    def _addresses(self, address: Any) -> list[Any]:
        first = self.builder.bitcast(address, self.vector.as_pointer())
        return [self.builder.gep(first, [cgutils.int32_t(i)]) for i in range(_VECTORS)]

    def _number(self, argument: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.kinds[argument], kind)

    def _vectors(self, argument: int) -> list[Any]:
        """Return those of a block, or of one filled with a number."""
        if self.kinds[argument] == self.block:
            return cgutils.unpack_tuple(self.builder, self.values[argument], _VECTORS)
        number = self._number(argument, self.block.dtype)
        first = self.builder.insert_element(self.vector(None), number, cgutils.int32_t(0))
        return [self._lanes(first, [0] * self.block.lanes)] * _VECTORS

    def _lanes(self, vector: Any, chosen: Any) -> Any:
        mask = ir.VectorType(cgutils.int32_t, len(chosen))(list(chosen))
        return self.builder.shuffle_vector(vector, vector, mask)

    def _packed(self, vectors: Iterable[Any]) -> Any:
        return cgutils.pack_array(self.builder, list(vectors))


def _compiled_as(
    emit: Callable[[_Call], Any], result: Callable[..., Any], *kinds: Any
) -> Callable[[F], F]:
    """Return a decorator, after which calls with these kinds of arguments have type `result`."""

    def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        given = [kind for kind in (a, b, c, d) if kind is not None]
        fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
        return result(*given) if fits else None

    def register(function: F) -> F:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *kinds)(lambda *call: emit(_Call(*call)))
        return function

    return register


def _block_of(matrix: Any, *_: Any) -> Any:
    return BlockType(matrix.dtype) if matrix.layout == "C" else None


def _stored(matrix: Any, row: Any, column: Any, block: Any) -> Any:
    return types.none if matrix.mutable and _block_of(matrix) == block else None


def _choose(relation: str, builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(relation, one, other), one, other)


def _elementwise(combine: Any) -> Callable[[F], F]:
    emit = partial(_Call.elementwise, combine=combine)
    with_block = _compiled_as(emit, lambda a, b: a if a == b else None, BlockType, BlockType)
    with_number = _compiled_as(emit, lambda a, _: a, BlockType, types.Number)
    return lambda function: with_block(with_number(function))


def _reduction(combine: Any) -> Callable[[F], F]:
    return _compiled_as(partial(_Call.folded, combine=combine), lambda a: a.dtype, BlockType)


_CELL = types.Array, types.Integer, types.Integer
load = _compiled_as(lambda call: call.load(False), _block_of, *_CELL)
load_over = _compiled_as(lambda call: call.load(True), _block_of, *_CELL)
store = _compiled_as(lambda call: call.store(False), _stored, *_CELL, BlockType)
store_over = _compiled_as(lambda call: call.store(True), _stored, *_CELL, BlockType)
filled = _compiled_as(_Call.filled, _block_of, types.Array, types.Number)
maximum, minimum = (_elementwise(partial(_choose, relation)) for relation in "><")
largest, smallest = (_reduction(partial(_choose, relation)) for relation in "><")
total = _reduction(ir.IRBuilder.fadd)
at_least = _compiled_as(_Call.at_least, lambda *_: types.int64, BlockType, types.Number)
floor, sqrt = (
    _compiled_as(partial(_Call.intrinsic, name=name), lambda a: a, BlockType)
    for name in ("floor", "sqrt")
)
two_to_the = _compiled_as(
    _Call.two_to_the, lambda a: a if a.dtype == types.float64 else None, BlockType
)

for _name in ("add", "sub", "mul", "truediv"):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _elementwise(getattr(ir.IRBuilder, f"f{_name[-3:]}"))(_operator)


def prefetch(function: F) -> F:
    type_callable(function)(lambda context: lambda array, position: types.none)

    @lower_builtin(function, types.Array, types.Integer)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        address = builder.bitcast(builder.gep(array.data, [values[1]]), cgutils.voidptr_t)
        how = [cgutils.int32_t(n) for n in (0, 2, 1)]  # To read, into the second cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(n.type for n in how)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *how])
        return context.get_dummy_value()

    return function


def lowest_bit(function: F) -> F:
    type_callable(function)(lambda context: lambda bits: bits)

    @lower_builtin(function, types.Integer)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return function
