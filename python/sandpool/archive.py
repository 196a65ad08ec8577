"""A folder on this host, as a tar and from one."""

import os
import tarfile
from typing import BinaryIO

from .errors import BadRequest, SandpoolError

Folder = str | os.PathLike[str]


def pack(folder: Folder, archive: BinaryIO) -> None:
    """Links stay links. Sockets, pipes and devices are left out."""
    if not os.path.isdir(folder):
        raise BadRequest(f"{os.fspath(folder)!r} is not a folder on this host")

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.islnk():  # a second name of a file goes as a copy
            member.type, member.linkname = tarfile.REGTYPE, ""
            member.size = os.lstat(os.path.join(folder, member.name)).st_size
        return None if member.isdev() else member

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in sorted(os.listdir(folder)):
            tar.add(os.path.join(folder, name), name, filter=plain)
    archive.seek(0)


def extract(archive: BinaryIO, folder: Folder) -> list[str]:
    """The sandbox's code chose what is in it. Gives the names that were left out for leading outside the folder."""
    if not hasattr(tarfile, "data_filter"):
        raise SandpoolError("this Python cannot extract an archive safely; use 3.10.12, 3.11.4 or a later one")
    left_out = []

    def safe(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except tarfile.FilterError:
            left_out.append(member.name)
            return None

    os.makedirs(folder, exist_ok=True)
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        tar.extractall(folder, filter=safe)
    return left_out
