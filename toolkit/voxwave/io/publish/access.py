"""Who may use an output: one that replaces another takes over its group and its permissions."""

import os
import stat
from contextlib import suppress
from typing import NamedTuple, Self

_ACCESS_LIST = "system.posix_acl_access"


class Access(NamedTuple):
    owner: int
    group: int
    mode: int
    #: As ``setfacl`` makes it. With one, the group's bits of the mode are only an upper bound.
    access_list: bytes | None

    @classmethod
    def of(cls, path: str) -> Self | None:
        """Return None if nothing has that name."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        access_list = None
        with suppress(OSError, AttributeError):  # only Linux has them
            access_list = os.getxattr(path, _ACCESS_LIST)
        # A folder's special bits say who owns and who may delete; a file's would grant rights.
        mode = status.st_mode & (0o7777 if stat.S_ISDIR(status.st_mode) else 0o777)
        return cls(status.st_uid, status.st_gid, mode, access_list)

    def give_to(self, file: int | str) -> None:
        """Apply it as far as this user and the file system can, and never more widely."""
        with suppress(OSError):
            os.chown(file, -1, self.group)
        with suppress(OSError, AttributeError):  # one that the folder has handed down
            os.removexattr(file, _ACCESS_LIST)
        keeps_group = os.stat(file).st_gid == self.group
        with suppress(OSError):
            if keeps_group and self.access_list:
                os.setxattr(file, _ACCESS_LIST, self.access_list)
            os.chmod(file, self.mode if keeps_group else self._mode_in_another_group())
        with suppress(OSError):  # only root can
            os.chown(file, self.owner, -1)

    def _mode_in_another_group(self) -> int:
        """Return a mode that gives the group and the others only what both of them had."""
        common = (self.mode >> 3) & self.mode & 0o7
        return (self.mode & 0o700) | (common << 3) | common
