"""Names that users give, kept inside the host's folders."""

import contextlib
import os
import shutil
from pathlib import Path

import folder_paths

from ..files import atomic

LONGEST_NAME = 200


def inside(root: Path, name: str, what: str) -> Path:
    """`what` is the input that gave the name."""
    path = Path(os.path.normpath(root / name.strip()))
    if not folder_paths.is_within_directory(str(root), str(path)):
        raise ValueError(f"`{what}` must be inside the host's {root.name} folder.")
    return path


def input_folder(name: str) -> Path:
    """`clips` and `input/clips` are the same folder, unless there is one named `input` inside."""
    root, parts = Path(folder_paths.get_input_directory()), Path(name.strip().replace("\\", "/")).parts
    folder = inside(root, name, "folder")
    return inside(root, "/".join(parts[1:]), "folder") if parts[:1] == ("input",) and not folder.exists() else folder


def folder_fingerprint(name: str) -> list[tuple[str, int, int]]:
    """Changes when the files of an input folder do, so that the host runs the node again."""
    folder = input_folder(name)
    entries = os.scandir(folder) if folder.is_dir() else ()
    return sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries)


def file_fingerprint(path: str | Path | None) -> tuple[int, int] | None:
    return (os.stat(path).st_size, os.stat(path).st_mtime_ns) if path and os.path.isfile(path) else None


def check_prefix(root: Path, prefix: str) -> None:
    name = os.path.normpath(prefix.strip())
    inside(root, f"{name}_", "filename_prefix")
    if len(os.fsencode(os.path.basename(name))) > LONGEST_NAME:
        raise ValueError(f"`filename_prefix` is too long for a file name: the limit is {LONGEST_NAME} bytes.")


def numbered(root: Path, prefix: str, width: int = 0, height: int = 0) -> Path:
    """The next free name, such as `root/prefix_00001`, in a folder that now exists."""
    check_prefix(root, prefix)
    folder, name, number, *_ = folder_paths.get_save_image_path(prefix.strip(), str(root), width, height)
    return Path(os.path.normpath(folder)) / f"{name}_{number:05}"


def offer_samples(folder: Path) -> None:
    """Copy the files that the templates name into input/, where the host's loaders look. None is overwritten."""
    for sample in folder.glob("yose_*"):
        if not (target := Path(folder_paths.get_input_directory()) / sample.name).exists():
            with contextlib.suppress(OSError), atomic(target) as scratch:  # a read-only folder must not stop the pack
                shutil.copyfile(sample, scratch)
