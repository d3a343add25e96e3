"""The choice of views for an input and its result. A step says which kind of picture it wants."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from voxwave.core.chain import Chain
from voxwave.core.description import Description
from voxwave.core.inputs import Input
from voxwave.core.metadata import Kind
from voxwave.core.step import BoundStep
from voxwave.engine.run.pictures import Scene
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.interp.bound import BoundInterp
from voxwave.ops.peaks.bound import BoundPeaks
from voxwave.ops.reduce.objects import Objects
from voxwave.ops.spots.bound import BoundSpots
from voxwave.preview.digest import read_into
from voxwave.preview.images import ImageView, spatial_axes
from voxwave.preview.matrices import EigenvaluesView, PatternView, ProductView
from voxwave.preview.objects import MeasuresView, OutlinesView
from voxwave.preview.peaks import PeaksView
from voxwave.preview.positions import Abscissa, own_abscissa
from voxwave.preview.progress import FitView, ShiftsView
from voxwave.preview.response import ResponseView
from voxwave.preview.series import SeriesView
from voxwave.preview.spectra import spectrum_view
from voxwave.preview.spots import SpotsView
from voxwave.preview.statistics import StatisticsView
from voxwave.preview.view import Note, View

# An unlabelled array with so few rows or columns holds signals rather than an image.
_FEW = 4


def plain_view(
    description: Description, is_signed: bool = False, projection: str | None = None
) -> View:
    if description.dtype.kind not in "biufc" and description.dtype.name != "bfloat16":
        return Note("text and dates are not drawn")
    if not description.size:
        return Note("no values")
    if not description.shape:
        return Note("a single value")
    axes = spatial_axes(description)
    lengths = sorted(description.shape[axis] for axis in axes)
    is_narrow = (
        len(axes) == 2 and "Y" not in description.axes and lengths[0] <= _FEW < lengths[1] / 4
    )
    if len(axes) < 2 or (is_narrow and not projection):
        view = SeriesView(description)
        return view if description.metadata.spectrum else view.with_close_up()
    return ImageView(description, is_signed, projection)


class Views(NamedTuple):
    before: View
    after: View | None = None
    #: What ``before`` shows, if not the input, and the word for that in its title.
    shown: Input | None = None
    role: str = "input"


def views_of(scene: Scene) -> Views:
    source = scene.source
    if scene.chain is None:
        view = plain_view(source.description)
        views = Views(OutlinesView(view, view) if _shows_labels(view) else view)
    elif steps := _pictured(scene.chain):
        last = steps[-1]
        views = _PICTURES[str(last.picture)](scene, scene.chain, last)
    else:
        views = _plain(scene, scene.chain, None)
    if source.matrix and views.shown is None:
        return views._replace(before=PatternView(source.matrix._csr))
    return views


def _shows_labels(view: View) -> TypeGuard[ImageView]:
    return isinstance(view, ImageView) and view.has_labels


def _pictured(chain: Chain) -> list[BoundStep]:
    """Return the steps that have a say in the picture, which those that only copy have not."""
    return [part for step in chain.steps for part in step.parts if part.picture]


def _plain(scene: Scene, chain: Chain, _: Any) -> Views:
    source = scene.source.description
    output = chain.description
    steps = _pictured(chain)
    before = plain_view(source)
    changing = [step for step in steps if not step.keeps_units]
    after = plain_view(output, bool(changing) and changing[-1].is_signed)
    if _shows_labels(after):
        image = _backdrop(source, after)
        return Views(image or before, OutlinesView(image or after, after))
    # Integers may have been clipped, or for sound be on another scale.
    is_narrowed = output.dtype.kind in "biu" and output.dtype != output.metadata.stored_dtype
    is_alike = all(step.keeps_value_unit for step in steps) and output.shape == source.shape
    if changing and is_alike and isinstance(before, SeriesView) and isinstance(after, SeriesView):
        after.under = before
        after.may_stand_alone = True
    if changing or (is_narrowed and output.dtype != source.dtype):
        return Views(before, after)
    resamplings = [cast(BoundInterp, step) for step in steps if step.picture == "resampled"]
    if isinstance(before, ImageView):
        if isinstance(after, ImageView) and before.panels == after.panels:
            after.like = before
    elif isinstance(before, SeriesView) and not resamplings:
        if isinstance(after, SeriesView) and steps:
            after.under = before
    elif (
        isinstance(before, SeriesView)
        and len(resamplings) <= 1
        and resamplings[0].source.shape == source.shape  # merged repeats are fewer
        and output.size
        and len(output.shape) == len(source.shape)
    ):
        (step,) = resamplings
        knots, queries = _abscissas(step)
        before = SeriesView(source, step.axis, knots)
        after = SeriesView(output, step.axis, queries)
        after.under = before
        after.has_dots = True
    return Views(before, after)


def _spectrum(scene: Scene, chain: Chain, step: BoundFft) -> Views:
    before = plain_view(scene.source.description)
    if not step.output.size:
        return _plain(scene, chain, step)
    return Views(before, spectrum_view(step, isinstance(before, SeriesView)))


def _spots(scene: Scene, chain: Chain, step: BoundSpots) -> Views:
    assert scene.last_input
    searched = scene.last_input(0)
    image = plain_view(searched.description, projection="min" if step.sign > 0 else "max")
    circles = (
        SpotsView(image, step)
        if isinstance(image, ImageView)
        else Note("there is no image to circle them on")
    )
    circles.title = ""
    return Views(image, circles, searched, "input" if searched is scene.source else "searched")


def _peaks(scene: Scene, chain: Chain, step: BoundPeaks) -> Views:
    assert scene.last_input
    before = plain_view(scene.source.description)
    if not step.lines.source.size:
        return Views(before, Note("no values"))
    return Views(before, PeaksView(scene.last_input(0), step))


def _product(scene: Scene, chain: Chain, step: BoundStep) -> Views:
    matrix = next(one for one in reversed(chain.sources) if one.description.entries is not None)
    output = chain.description
    vector = SeriesView(output, 0) if output.size else plain_view(output)
    return Views(PatternView(matrix.matrix._csr), ProductView(vector), matrix, "")


def _solution(scene: Scene, chain: Chain, step: BoundStep) -> Views:
    return Views(plain_view(scene.source.description), ProductView(plain_view(chain.description)))


def _eigenvalues(scene: Scene, chain: Chain, step: BoundStep) -> Views:
    return Views(plain_view(scene.source.description), EigenvaluesView())


def _response(scene: Scene, chain: Chain, step: Any) -> Views:
    plain = _plain(scene, chain, step)
    return Views(plain.before, plain.after and ResponseView(plain.after, step))


def _above_a_plot(kind: Callable[[View], View], scene: Scene, chain: Chain, step: Any) -> Views:
    plain = _plain(scene, chain, step)
    return Views(plain.before, plain.after and kind(plain.after))


def _points(scene: Scene, chain: Chain, step: Any) -> Views:
    output = chain.description
    if output.shape != step.output.shape or not output.size or not step.first_value:
        return _plain(scene, chain, step)
    return Views(plain_view(scene.source.description), SeriesView(output, first=step.first_value))


def _rings(scene: Scene, chain: Chain, step: Any) -> Views:
    after = plain_view(chain.description)
    if isinstance(after, SeriesView):
        after.is_logarithmic = step.spectrum != "db"
    return Views(plain_view(scene.source.description), after)


def _backdrop(image: Description, labels: ImageView) -> ImageView | None:
    """Return a view of the image that the labels lie on, or None if they do not fit it."""
    view = plain_view(image)
    if not isinstance(view, ImageView) or labels.panels not in (1, view.panels):
        return None
    if view.lengths[1:] == labels.lengths:
        return ImageView(image, projection="max", is_flat=True)
    return view if view.lengths == labels.lengths else None


def _objects(scene: Scene, chain: Chain, step: Objects) -> Views:
    assert scene.last_input
    source = scene.source
    if chain.step is not step:  # its inputs are then out of reach
        return _plain(scene, chain, step)
    of_labels, of_values = (0, 1) if step.reads_labels else (1, 0)
    values = chain.inputs[of_values].description
    measures = MeasuresView(chain.description, values.metadata)
    labels = plain_view(chain.inputs[of_labels].description.with_metadata(kind=Kind.LABELS))
    if not _shows_labels(labels):
        return Views(plain_view(source.description), measures)
    read_into(labels.digests, scene.last_input(of_labels))
    image = _backdrop(source.description, labels)
    role = "input"
    if image is None or chain.inputs[of_labels] is source or _has_objects(source.description):
        source = scene.last_input(of_values)
        image = _backdrop(values, labels)
        role = "measured image"
    outlines = OutlinesView(image or labels, labels)
    outlines.digests = image.digests if image else ()
    outlines.title = f"the objects, over the {role}" if image else "the objects"
    return Views(outlines, measures, source)


def _has_objects(description: Description) -> bool:
    return description.metadata.kind in (Kind.MASK, Kind.LABELS)


def _statistics(scene: Scene, chain: Chain, step: Any) -> Views:
    before = plain_view(scene.source.description)
    output = chain.description
    if not output.size:
        return Views(before, plain_view(output))
    return Views(before, StatisticsView(output, step.names, step.bins))


_PICTURES: dict[str, Callable[[Scene, Chain, Any], Views]] = {
    "plain": _plain,
    "resampled": _plain,
    "spectrum": _spectrum,
    "average": lambda scene, chain, step: _spectrum(scene, chain, step.like),
    "joined": lambda scene, chain, _: Views(
        plain_view(scene.source.description), plain_view(chain.description)
    ),
    "aligned": partial(_above_a_plot, ShiftsView),
    "deconvolved": partial(_above_a_plot, FitView),
    "objects": _objects,
    "peaks": _peaks,
    "points": _points,
    "rings": _rings,
    "response": _response,
    "spots": _spots,
    "product": _product,
    "solution": _solution,
    "eigenvalues": _eigenvalues,
    "statistics": _statistics,
}


def _abscissas(step: BoundInterp) -> tuple[Abscissa, Abscissa]:
    """Return the positions of the samples and of the points between them, on one scale."""
    source = step.source
    output = step.output
    resampling = step.resampling
    if source.coordinate(step.axis) and output.coordinate(step.axis):
        return own_abscissa(source, step.axis), own_abscissa(output, step.axis)
    knots = resampling.knots
    unit = resampling.unit
    factor = unit.value if unit else 1.0

    def of_samples(index: Any) -> Any:
        if knots.values is None:
            return index * factor
        places = np.argsort(knots.ascending(np.arange(knots.count)[None, :, None]).ravel())
        return resampling.scale.restore(knots.values[places[index]])

    def of_points(index: Any) -> Any:
        points = np.concatenate([resampling.queries.take(range(i, i + 1), np) for i in index])
        return points * factor if knots.values is None else resampling.scale.restore(points)

    label = own_abscissa(source, step.axis).label if knots.values is None else "x"
    return Abscissa(label, of_samples), Abscissa(label, of_points)
