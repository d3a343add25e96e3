"""Fitting a job's steps to an input and to their operands, which gives its graph."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from voxwave.core.broadcasting import order_for
from voxwave.core.chain import Chain, Node, as_chain
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError
from voxwave.core.inputs import CHAIN_INPUT, Input, Operand
from voxwave.core.limits import require_sane_shape
from voxwave.core.metadata import Kind
from voxwave.core.missing import MarkerToNan, MissingToBackground, has_gaps_in_integers, has_marker
from voxwave.core.pairing import Reorder
from voxwave.core.step import Step


def bind_chain(steps: Iterable[Step], source: Input, opened: Callable[[Operand], Input]) -> Chain:
    """Bind each step to the result of the one before, and to its operands."""
    last: Node = source
    for step in steps:
        operands = (source if one == CHAIN_INPUT else opened(one) for one in step.operands)
        inputs: list[Node] = [last, *operands]
        for which, one in enumerate(inputs):
            if step.takes_objects(which) and has_gaps_in_integers(one.description):
                inputs[which] = Chain(MissingToBackground(one.description), one)
            elif has_marker(one.description) and not step.takes_markers:
                inputs[which] = Chain(MarkerToNan(_with_stored_type(one.description)), one)
        for which, one in enumerate(inputs[1:]):
            if order := order_for(inputs[0].description, one.description, step.pairing(which)):
                inputs[which + 1] = Chain(Reorder(one.description, order), one)
        if step.mixes_values and last.description.metadata.kind is Kind.LABELS:
            raise DTypeError(
                "the input holds labels, whose numbers only name objects and cannot be mixed; make "
                "a mask with calc --expr 'x > 0', or plain numbers with convert --dtype float32"
            )
        main, *others = (_as_computed(one.description) for one in inputs)
        main = _with_stored_type(main) if last is source else main
        last = _with_true_record(Chain(step.bind(main, *others), *inputs), main)
        require_sane_shape(last.description.shape)
    return as_chain(last)


def _with_true_record(chain: Chain, source: Description) -> Chain:
    """Move a spectrum's record to the axes of the result, where a step has only handed it on."""
    result = chain.description
    made = source.metadata.spectrum
    if made is None or result.metadata.spectrum is not made:
        return chain
    if result.shape == source.shape and result.axes == source.axes:
        return chain
    places: list[int | None] = list(range(len(source.shape)))
    if result.axes != source.axes:
        is_known = [source.axes.count(one) == result.axes.count(one) == 1 for one in source.axes]
        pairs = zip(source.axes, is_known, strict=True)
        places = [result.axes.index(letter) if known else None for letter, known in pairs]
    moved = made.moved(places, len(result.shape))
    description = result.with_metadata(
        spectrum=moved if moved.fits(result.shape) else made.broken()
    )
    return Chain(chain.step, *chain.inputs, description=description)


def _as_computed(source: Description) -> Description:
    return replace(source, metadata=source.metadata.as_computed(source.dtype))


def _with_stored_type(source: Description) -> Description:
    if source.metadata.stored_dtype is not None:
        return source
    return replace(source, metadata=replace(source.metadata, stored_dtype=source.dtype))
