"""Write a file so that, whenever the process dies, the path holds either the old file or the whole new one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = "there is no room for it. Free some space, or write to another disk"
_DENIED = "permission was denied. Close any program that has it open, or write to another folder"
_CAUSES = dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _NO_ROOM)
_CAUSES |= dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), _DENIED)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place if the block ends well."""
    target = path.resolve()  # a link stays a link
    # Not a TemporaryDirectory: on Windows its files stay private to their owner even after they are moved.
    folder = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        folder.mkdir()
        yield (scratch := folder / path.name)
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())  # a network disk may report only now that it is full
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    except OSError as fault:
        if fault.errno not in _CAUSES:
            raise
        kept = " The earlier file is as it was." if target.exists() else ""
        raise OSError(f'"{path}" was not written, as {_CAUSES[fault.errno]}.{kept}') from fault
    finally:
        shutil.rmtree(folder, ignore_errors=True)
