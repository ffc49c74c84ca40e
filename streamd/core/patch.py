"""An 8×8 image patch as a value that kernels keep in vector registers.

Numba does not vectorize loops this short, and with loops the tracker is several times slower. A
patch is four vectors of 16-bit fixed-point lanes, which LLVM lowers to the processor's vector
instructions. Vector k holds rows k and k + 4, so a patch one row lower shares three of them.
Patches support + and -. No function here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import overload

from streamd.core.jit import intrinsic
from streamd.core.vector_ir import (
    emit_broadcast,
    emit_data_pointer,
    emit_shuffle,
    register_vector_type,
)

PATCH_SIDE_PX = 8
LUMA_ARRAY_TYPE = types.Array(types.uint8, 2, "C", readonly=True)

_VECTOR_COUNT, _LANE_COUNT = 4, 16
_FRACTION_BITS = 5
"""A lane holds luma levels times 2⁵."""
_HORIZONTAL_BITS = 7
"""The precision of the horizontal interpolation weights."""
_VERTICAL_BITS = 16 + _FRACTION_BITS - _HORIZONTAL_BITS
_WIDE_ROW_PX = 16

# The window favors the center, because a patch's border is often the floor behind the body.
_WINDOW_1D = np.sqrt(np.array([3, 7, 12, 15, 15, 12, 7, 3]) / 15)
_WINDOW = np.rint(np.outer(_WINDOW_1D, _WINDOW_1D) * (2**15 - 1)).astype(np.int64)
"""Square roots of the weights, in units of 2⁻¹⁶."""
WINDOW_WEIGHT_SUM = float(((_WINDOW / 2**16) ** 2).sum())

_INT8, _INT16, _INT32, _FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
_VECTOR = ir.VectorType(_INT16, _LANE_COUNT)
_WIDE_VECTOR = ir.VectorType(_INT32, _LANE_COUNT)
_SUM_VECTOR = ir.VectorType(_INT32, _LANE_COUNT // 2)
_VECTOR_ARRAY = ir.ArrayType(_VECTOR, _VECTOR_COUNT)
_PATCH = register_vector_type("Patch", _VECTOR_ARRAY)

Patch = Any


def emit_row_pointers(
    context: Any, builder: Any, image: Any, left: Any, top: Any, row_count: int, row_px: int
) -> list[Any]:
    """Emit pointers to `row_count` vectors of `row_px` pixels of `image`, from (`left`, `top`)."""
    data = emit_data_pointer(context, builder, LUMA_ARRAY_TYPE, image)
    width = builder.extract_value(
        context.make_array(LUMA_ARRAY_TYPE)(context, builder, image).shape, 1
    )
    offset = builder.add(builder.mul(top, width), left)
    row_type, row_pointers = ir.VectorType(_INT8, row_px).as_pointer(), []
    for _ in range(row_count):
        row_pointers.append(builder.bitcast(builder.gep(data, [offset]), row_type))
        offset = builder.add(offset, width)
    return row_pointers


def _emit_row_pairs(
    context: Any, builder: Any, arguments: Sequence[Any], pair_count: int, row_px: int
) -> list[Any]:
    """Load `row_px` pixels of rows k and k + 4, from `arguments` (image, left, top)."""
    image, left, top = arguments
    pointers = emit_row_pointers(
        context, builder, image, left, top, pair_count + _VECTOR_COUNT, row_px
    )
    rows = [builder.load(pointer, align=1) for pointer in pointers]
    return [
        emit_shuffle(builder, rows[k], rows[k + _VECTOR_COUNT], range(2 * row_px))
        for k in range(pair_count)
    ]


def _emit_columns(builder: Any, wide_pair: Any, left: int) -> Any:
    """Zero-extend 8 columns from `left` of both rows of `wide_pair`, by one byte shuffle."""
    zero_lane = 2 * _WIDE_ROW_PX
    lanes = [
        lane
        for start in (left, _WIDE_ROW_PX + left)
        for column in range(start, start + PATCH_SIDE_PX)
        for lane in (column, zero_lane)
    ]
    return builder.bitcast(emit_shuffle(builder, wide_pair, wide_pair.type(None), lanes), _VECTOR)


def _emit_fixed_point(builder: Any, vectors: Sequence[Any]) -> Any:
    """Emit the patch of four `vectors` of whole luma levels."""
    bits = _VECTOR([_FRACTION_BITS] * _LANE_COUNT)
    return _emit_patch(builder, [builder.shl(vector, bits) for vector in vectors])


def _emit_patch(builder: Any, vectors: Sequence[Any]) -> Any:
    patch = _VECTOR_ARRAY(ir.Undefined)
    for index, vector in enumerate(vectors):
        patch = builder.insert_value(patch, vector, index)
    return patch


def _emit_vectors(builder: Any, patch: Any) -> list[Any]:
    return [builder.extract_value(patch, index) for index in range(_VECTOR_COUNT)]


def _emit_product(builder: Any, first: Any, second: Any) -> Any:
    return builder.mul(builder.sext(first, _WIDE_VECTOR), builder.sext(second, _WIDE_VECTOR))


def _emit_high_product(builder: Any, first: Any, second: Any) -> Any:
    """Emit the upper 16 bits of each lane's product."""
    product = _emit_product(builder, first, second)
    return builder.trunc(builder.lshr(product, _WIDE_VECTOR([16] * _LANE_COUNT)), _VECTOR)


def _emit_pair_sums(context: Any, builder: Any, first: Any, second: Any) -> Any:
    """Emit the 32-bit sums of the products of adjacent lanes."""
    if "+avx2" in context.codegen().magic_tuple()[2].split(","):
        # LLVM would hoist the portable form's sign extensions out of loops, and spill them.
        function_type = ir.FunctionType(_SUM_VECTOR, [_VECTOR, _VECTOR])
        function = get_or_insert_function(builder.module, function_type, "llvm.x86.avx2.pmadd.wd")
        return builder.call(function, [first, second])
    products = _emit_product(builder, first, second)
    return builder.add(
        *(emit_shuffle(builder, products, products, range(i, _LANE_COUNT, 2)) for i in (0, 1))
    )


def _emit_weights(builder: Any, fraction: Any, bits: int) -> tuple[Any, Any]:
    """Emit vectors of 1 - `fraction` and `fraction`, in units of 2 ** -`bits`."""
    scaled = builder.fadd(builder.fmul(fraction, fraction.type(1 << bits)), fraction.type(0.5))
    weights = emit_broadcast(builder, builder.fptosi(scaled, _INT16), _VECTOR)
    return builder.sub(_VECTOR([1 << bits] * _LANE_COUNT), weights), weights


@intrinsic
def make_uniform_patch(_typing: Any, _luma: Any) -> Any:
    """Return a patch with the integer `luma` in every pixel."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = emit_broadcast(builder, arguments[0], _VECTOR)
        return _emit_fixed_point(builder, [vector] * _VECTOR_COUNT)

    return _PATCH(types.int16), generate


@intrinsic
def load_patch(_typing: Any, _image: Any, _left: Any, _top: Any) -> Any:
    """Load the patch of `image` whose top left pixel is (`left`, `top`)."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pairs = _emit_row_pairs(context, builder, arguments, _VECTOR_COUNT, PATCH_SIDE_PX)
        return _emit_fixed_point(builder, [builder.zext(pair, _VECTOR) for pair in pairs])

    return _PATCH(LUMA_ARRAY_TYPE, types.intp, types.intp), generate


@intrinsic
def load_patch_with_differences(_typing: Any, _image: Any, _left: Any, _top: Any) -> Any:
    """Return the patch at (`left`, `top`), and its central differences along x and y.

    Reads 16 bytes of each row, so `image` needs a further row below the 1 px margin.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        image, *corner = arguments
        margin_corner = [builder.sub(value, value.type(1)) for value in corner]
        pairs = _emit_row_pairs(
            context, builder, [image, *margin_corner], _VECTOR_COUNT + 2, _WIDE_ROW_PX
        )
        centers = [_emit_columns(builder, pair, 1) for pair in pairs]
        differences_x = [
            builder.sub(_emit_columns(builder, pair, 2), _emit_columns(builder, pair, 0))
            for pair in pairs[1:-1]
        ]
        differences_y = [builder.sub(centers[k + 2], centers[k]) for k in range(_VECTOR_COUNT)]
        patches = [
            _emit_fixed_point(builder, vectors)
            for vectors in (centers[1:-1], differences_x, differences_y)
        ]
        return context.make_tuple(builder, signature.return_type, patches)

    return types.UniTuple(_PATCH, 3)(LUMA_ARRAY_TYPE, types.intp, types.intp), generate


@intrinsic
def sample_patch(_typing: Any, _image: Any, _left: Any, _top: Any) -> Any:
    """Interpolate the patch of `image` at the fractional (`left`, `top`) bilinearly.

    Reads 16 bytes of each of 9 rows, so `image` needs a further row below them.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        image, *corner = arguments
        pixel = [builder.fptosi(value, context.get_value_type(types.intp)) for value in corner]
        fraction_x, fraction_y = (
            builder.fsub(value, builder.sitofp(whole, value.type))
            for value, whole in zip(corner, pixel, strict=True)
        )
        left_weights, right_weights = _emit_weights(builder, fraction_x, _HORIZONTAL_BITS)
        upper_weights, lower_weights = _emit_weights(builder, fraction_y, _VERTICAL_BITS)
        pairs = _emit_row_pairs(context, builder, [image, *pixel], _VECTOR_COUNT + 1, _WIDE_ROW_PX)
        rows = [
            builder.add(
                builder.mul(_emit_columns(builder, pair, 0), left_weights),
                builder.mul(_emit_columns(builder, pair, 1), right_weights),
            )
            for pair in pairs
        ]
        vectors = [
            builder.add(
                _emit_high_product(builder, rows[k], upper_weights),
                _emit_high_product(builder, rows[k + 1], lower_weights),
            )
            for k in range(_VECTOR_COUNT)
        ]
        return _emit_patch(builder, vectors)

    return _PATCH(LUMA_ARRAY_TYPE, types.float64, types.float64), generate


@intrinsic
def copy_patch(_typing: Any, _target: Any, _image: Any, _left: Any, _top: Any) -> Any:
    """Copy the pixels of `image` at (`left`, `top`) to the 8×8 array `target`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        target, image, left, top = arguments
        zero, size = left.type(0), (PATCH_SIDE_PX, PATCH_SIDE_PX)
        for source_pointer, target_pointer in zip(
            emit_row_pointers(context, builder, image, left, top, *size),
            emit_row_pointers(context, builder, target, zero, zero, *size),
            strict=True,
        ):
            builder.store(builder.load(source_pointer, align=1), target_pointer, align=1)

    return types.none(LUMA_ARRAY_TYPE, LUMA_ARRAY_TYPE, types.intp, types.intp), generate


@intrinsic
def store_patch(_typing: Any, target: Any, _start: Any, _row_stride: Any, _patch: Any) -> Any:
    """Write `patch` in luma levels to the flat float32 `target`, from index `start` on."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, start, row_stride, patch = arguments
        data = emit_data_pointer(context, builder, target, array)
        row_type = ir.VectorType(_FLOAT, PATCH_SIDE_PX)
        vectors = _emit_vectors(builder, patch)
        for row in range(PATCH_SIDE_PX):
            half, k = divmod(row, _VECTOR_COUNT)
            lanes = range(half * PATCH_SIDE_PX, (half + 1) * PATCH_SIDE_PX)
            values = builder.sitofp(emit_shuffle(builder, vectors[k], vectors[k], lanes), row_type)
            levels = builder.fmul(values, row_type([2.0**-_FRACTION_BITS] * PATCH_SIDE_PX))
            index = builder.add(start, builder.mul(row_stride, start.type(row)))
            pointer = builder.bitcast(builder.gep(data, [index]), row_type.as_pointer())
            builder.store(levels, pointer, align=4)

    return types.none(target, types.intp, types.intp, _PATCH), generate


@intrinsic
def apply_window(_typing: Any, _patch: Any) -> Any:
    """Scale `patch` so that `sum_products` weights its pixels, by WINDOW_WEIGHT_SUM in total."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vectors = [
            _emit_high_product(builder, vector, _VECTOR(_WINDOW[k::_VECTOR_COUNT].ravel().tolist()))
            for k, vector in enumerate(_emit_vectors(builder, arguments[0]))
        ]
        return _emit_patch(builder, vectors)

    return _PATCH(_PATCH), generate


@intrinsic
def sum_products(_typing: Any, _first: Any, _second: Any) -> Any:
    """Return the dot product of two patches, whose pixels must be within ±512 luma levels."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums = _SUM_VECTOR(None)
        for pair in zip(*(_emit_vectors(builder, patch) for patch in arguments), strict=True):
            sums = builder.add(sums, _emit_pair_sums(context, builder, *pair))
        lanes = builder.sitofp(sums, ir.VectorType(_FLOAT, sums.type.count))
        while half := lanes.type.count // 2:
            low = emit_shuffle(builder, lanes, lanes, range(half))
            lanes = builder.fadd(low, emit_shuffle(builder, lanes, lanes, range(half, 2 * half)))
        total = builder.extract_element(lanes, _INT32(0))
        return builder.fmul(total, _FLOAT(4.0**-_FRACTION_BITS))

    return types.float32(_PATCH, _PATCH), generate


def _overload_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_operator(_typing: Any, _left: Any, _right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            operands = (_emit_vectors(builder, patch) for patch in arguments)
            vectors = map(getattr(builder, instruction), *operands, strict=True)
            return _emit_patch(builder, list(vectors))

        return _PATCH(_PATCH, _PATCH), generate

    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply_operator(left, right)) if left == _PATCH else None

    overload(operation)(select_implementation)


_overload_operator(operator.add, "add")
_overload_operator(operator.sub, "sub")
