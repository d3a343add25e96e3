"""Loading what draws previews, only for a command that asks for one."""

from typing import TYPE_CHECKING

from voxwave.system.session import current_session

if TYPE_CHECKING:
    from voxwave.engine.run.pictures import Painter


def load_painter() -> "Painter":
    import logging

    from voxwave.core.errors import load_extra

    # It would report on its font cache, and on a home folder that it cannot write to.
    logger = logging.getLogger("matplotlib")
    current_session().cleanup.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.ERROR)
    load_extra("plot", "--preview")
    from voxwave.preview.painting import Painting

    return Painting
