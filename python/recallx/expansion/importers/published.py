"""scXpand's published pan-cancer models, fetched once through figshare's API (Shorer, Amit and Yizhak 2025)."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...progress import say
from ..model import KINDS
from .scxpand import FILES, MANIFEST

NAMES = {f"pan_cancer_{kind}": kind for kind in reversed(KINDS)}
_API, _ARTICLE = "https://api.figshare.com/v2", "articles/30067666/versions/1"
_PAGE = "https://doi.org/10.6084/m9.figshare.30067666.v1"
_TIMEOUT, _PAGE_SIZE = 30, 100


def plain_name(name: str) -> str:
    """figshare may put a file's number before its name."""
    return re.sub(r"^\d+_", "", name)


def cache_folder(name: str) -> Path:
    import pooch

    return Path(os.environ.get("RECALLX_CACHE") or pooch.os_cache("recallx")).expanduser() / name


def fetch(name: str) -> Path:
    """The model's folder in the cache. It appears only once every file has matched its checksum."""
    folder = cache_folder(name)
    if not folder.exists():
        say(f'Downloading "{name}" into {folder}.')
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=folder.parent) as scratch:
                _download(NAMES[name], Path(scratch) / name)
                if not folder.exists():  # another process may have been quicker
                    (Path(scratch) / name).rename(folder)
        except (OSError, ValueError, KeyError, TypeError) as fault:
            raise InputError(
                f'"{name}" could not be downloaded ({fault}). Open {_PAGE} in a browser, download the folder '
                f'"{NAMES[name]}", and give the path of that zip or folder as `model`.'
            ) from None
    return folder


def _download(kind: str, folder: Path) -> None:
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
