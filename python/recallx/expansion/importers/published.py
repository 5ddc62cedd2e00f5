"""scXpand's published pan-cancer models, fetched once from figshare (Shorer, Amit and Yizhak 2025)."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import InputError
from ...progress import say
from ..model import KINDS
from .scxpand import FILES, MANIFEST

NAMES = {f"pan_cancer_{kind}": kind for kind in reversed(KINDS)}
_API, _ARTICLE = "https://api.figshare.com/v2", "articles/30067666/versions/1"
_ZIPS = "https://figshare.com/ndownloader"
_PAGE = "https://doi.org/10.6084/m9.figshare.30067666.v1"
_TIMEOUT, _PAGE_SIZE = 30, 100


def plain_name(name: str) -> str:
    """figshare may put a file's number before its name."""
    return re.sub(r"^\d+_", "", name)


def cache_folder(name: str) -> Path:
    import pooch

    return Path(os.environ.get("RECALLX_CACHE") or pooch.os_cache("recallx")).expanduser() / name


def fetch(name: str, check: Callable[[Path], object]) -> Path:
    """The model's folder in the cache. It appears only once its files are whole and have passed `check`."""
    folder, faults = cache_folder(name), []
    if not folder.exists():
        say(f'Downloading "{name}" into {folder}.')
    for download in (_through_api, _as_zip):
        if folder.exists():
            return folder
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=folder.parent) as scratch:
                download(NAMES[name], fresh := Path(scratch) / name)
                check(fresh)
                if not folder.exists():  # another process may have been quicker
                    fresh.rename(folder)
            return folder
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as fault:
            faults.append(fault.__cause__ or fault)
    raise InputError(
        f'"{name}" could not be downloaded, through the API ({faults[0]}) or as a zip ({faults[1]}). Open {_PAGE} in a '
        f'browser, download the folder "{NAMES[name]}", and give the path of that zip or folder as `model`.'
    )


def _as_zip(kind: str, folder: Path) -> None:
    """The address that scxpand uses. It has no checksum but the zip's own, which reading a file verifies."""
    say("figshare's API failed. Trying its zip, which has no published checksum.")
    path = folder.with_suffix(".zip")
    _save(f"{os.environ.get('RECALLX_FIGSHARE_ZIPS', _ZIPS)}/{_ARTICLE}?folder_path={kind}", str(path), None)
    folder.mkdir()
    with zipfile.ZipFile(path) as archive:
        for member in map(PurePosixPath, archive.namelist()):
            if (name := plain_name(member.name)) in FILES and member.parent.name in (kind, ""):
                with archive.open(str(member)) as source, open(folder / name, "xb") as target:
                    shutil.copyfileobj(source, target)


def _through_api(kind: str, folder: Path) -> None:
    import pooch

    folders, files, page = _ask("")["folder_structure"], list[dict[str, Any]](), 0
    while len(files) == page * _PAGE_SIZE:
        page += 1
        files += _ask("/files", page=page, page_size=_PAGE_SIZE)
    own = {plain_name(file["name"]): file for file in files if Path(folders.get(str(file["id"]), "")).name == kind}
    if MANIFEST not in own:
        raise ValueError(f'figshare lists no model in a folder "{kind}"')
    for name in (name for name in FILES if name in own):
        checksum = f"md5:{own[name]['computed_md5'] or own[name]['supplied_md5']}"
        pooch.retrieve(own[name]["download_url"], checksum, name, folder, downloader=_save)


def _get(url: str, **options: Any) -> Any:
    import requests

    response = requests.get(url, timeout=_TIMEOUT, **options)
    if response.status_code != requests.codes.ok:  # figshare turns scripts away with an empty 202
        raise ValueError(f"figshare answered with HTTP {response.status_code}")
    return response


def _ask(path: str, **query: int) -> Any:
    return _get(f"{os.environ.get('RECALLX_FIGSHARE_API', _API)}/{_ARTICLE}{path}", params=query).json()


def _save(url: str, path: str, _: Any) -> None:
    with _get(url, stream=True) as response, open(path, "wb") as file:
        file.writelines(response.iter_content(2**20))
