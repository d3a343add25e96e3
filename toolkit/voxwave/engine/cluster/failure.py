"""The error that ends a cluster's whole run. It is free of Dask, so that any caller can name it."""

from voxwave.core.errors import DeviceError


class ClusterFailure(DeviceError):
    """No input is at fault, so the message names none, and is given once for all of them."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self._reason = reason

    def __str__(self) -> str:
        return self._reason
