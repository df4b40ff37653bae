"""Carries the `.gitmodules` entries of the folder's submodules, and keeps private addresses in.

Git reads that file only at a repository's root, which is outside the mirrored folder. So the folder is seen
as if it had a `.gitmodules` of its own, and everything else treats that like any other file.
"""

import re
from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from bot.config.mirror.schema import MirrorConfig
from bot.git.objects import decode, encode
from bot.git.trees import SUBMODULE, TreeEntry
from bot.mirror.errors import MirrorError, listing
from bot.mirror.layout import Layout
from bot.mirror.sides import Side
from bot.model.mirror import Refusal

GITMODULES = ".gitmodules"

Module = dict[str, str]
_CARRIED_KEYS = ("url", "branch", "shallow", "update", "ignore")
_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_PLAIN_ADDRESS = re.compile(r"(?:https?|git)://([\w.-]+)/([\w-]+)(?:/\.?\w[\w.-]*)+/?")


def _host_and_owner(url: str) -> tuple[str, str]:
    """Return a URL's host and owner. Both are empty for a local or relative path."""
    try:
        parts = urlsplit(url if "://" in url else re.sub(r"^([^/:]+):/?", r"ssh://\1/", url))
    except ValueError:
        return "", ""
    return (parts.hostname, parts.path.lstrip("/").partition("/")[0].lower()) if parts.hostname else ("", "")


def _is_listed(url: str, prefix: str) -> bool:
    """Tell whether an address starts with a prefix, which must end where a name in the address ends."""
    rest = url.removeprefix(prefix)
    ends_there = prefix.endswith(("/", ":")) or rest in ("", ".git") or rest.startswith("/")
    return url.startswith(prefix) and ends_there and "/../" not in url


def is_private_address(url: str, config: MirrorConfig) -> bool:
    """Tell whether an address may be private: all may, but a stranger's on a well-known forge."""
    if any(_is_listed(url, prefix) for prefix in config.public_submodules):
        return False
    plain = _PLAIN_ADDRESS.fullmatch(url.lower())
    if not plain or plain[1] not in _FORGES:
        return True
    # A company's private repositories are under its public name, or one like it, such as acme-internal.
    (host, owner), public = _host_and_owner(config.internal.url), _host_and_owner(config.public.url)
    ours = [public[1], owner] if host in _FORGES else [public[1], *host.split(".")[-2:-1]]
    return any(re.split(r"[-_]", name)[0] in plain[2] for name in ours if name[:1].isalpha())


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _section(path: str, module: Module) -> str:
    """Write a submodule's section, named by its public path: its own name is usually the internal path."""
    values = {"path": path} | {key: module[key] for key in _CARRIED_KEYS if key in module}
    lines = (
        f"\t{k} = {v if re.fullmatch(r'[A-Za-z0-9_./:@~+-]+', v) else _quoted(v)}\n"
        for k, v in values.items()
    )
    return f"[submodule {_quoted(path)}]\n{''.join(lines)}"


def _text(side: Side, entry: TreeEntry | None) -> bytes:
    return side.objects.read("blob", entry.id) if entry and entry.is_file else b""


class Submodules:
    def __init__(self, config: MirrorConfig, layout: Layout, public: Side, internal: Side) -> None:
        self._config, self._layout, self._public, self._internal = config, layout, public, internal
        self._prefix = f"{config.internal.path}/"
        places = (p for p in layout.internal_paths(GITMODULES) if layout.public_paths(p))
        exports_a_folder = config.internal.path and config.source_of_truth == "internal"
        self._place = next(places, None) if exports_a_folder else None
        self._parse = cache(self._read_modules)

    def _read_modules(self, text: bytes) -> list[Module] | None:
        """Parse a `.gitmodules` text, or return None if git cannot read it."""
        if not text:
            return []
        done = self._internal.repository.attempt(
            "config", "--no-includes", "--file=-", "-z", "--list", stdin=text
        )
        modules: dict[str, Module] = {}
        for name, key, value in re.findall(
            r"(?:^|\0)submodule\.([^\n\0]*)\.(\w+)\n([^\0]*)", decode(done.stdout)
        ):
            modules.setdefault(name, {})[key] = value
        return None if done.returncode else list(modules.values())

    def _root_text(self, tree: str) -> bytes:
        return _text(self._internal, self._internal.trees.leaf(tree, GITMODULES))

    def with_entries(self, folder: str, tree: str) -> str:
        """Return the mirrored folder with its public submodules' entries from the root of `tree`."""
        trees = self._internal.trees
        if not self._place or encode(self._prefix) not in (root := self._root_text(tree)):
            return folder
        own, added = trees.leaf(folder, self._place), ""
        text = _text(self._internal, own)
        listed = {module.get("path") for module in self._parse(text) or ()}
        for module in self._parse(root) or ():
            path = module.get("path", "").removeprefix(self._prefix).rstrip("/")
            if self._is_mirrored(module) and (entry := trees.leaf(folder, path)) and entry.mode == SUBMODULE:
                added += "".join(
                    _section(p, module) for p in self._layout.public_paths(path) if p not in listed
                )
        if not added or (own and not own.is_file):
            return folder
        text += b"\n" * (text[-1:] not in b"\n") + encode(added)
        return trees.edit(
            folder, {self._place: TreeEntry("100644", self._internal.objects.write("blob", text))}
        )

    def without_entries(self, folder: str, tree: str) -> str:
        """Undo `with_entries` for a folder that an import changed, giving what to commit on top of `tree`."""
        trees = self._internal.trees
        if not self._place or not self._root_text(tree):
            return folder
        stored = trees.leaf(trees.folder(tree, self._config.internal.path), self._place)
        plain = trees.edit(folder, {self._place: stored})
        return plain if self.with_entries(plain, tree) == folder else folder

    def changes_others(self, before: str, after: str) -> bool:
        """Tell whether two internal trees differ in the entries of submodules outside the mirrored folder."""
        old, new = (
            [one for one in self._parse(self._root_text(tree)) or () if not self._is_mirrored(one)]
            for tree in (before, after)
        )
        return old != new

    def _is_mirrored(self, module: Module) -> bool:
        path = module.get("path", "")
        return path.startswith(self._prefix) and not self._layout.hides_submodule(
            path.removeprefix(self._prefix)
        )

    def check(self, tree: str, public_trees: Sequence[str]) -> None:
        """Refuse a public tree whose `.gitmodules` tells of something private that the others do not."""
        entry, *published = (self._public.trees.leaf(one, GITMODULES) for one in (tree, *public_trees))
        if entry is None or entry in published:
            return
        modules = self._parse(_text(self._public, entry))
        if modules is None:
            raise MirrorError(
                Refusal.UNSUPPORTED, "git cannot read the .gitmodules that would go out; mend it"
            )
        known = [module for one in published for module in self._parse(_text(self._public, one)) or ()]
        for module in modules:
            path, url = module.get("path", ""), module.get("url", "")
            is_absent = path and not self._public.trees.leaf(tree, path)
            if (
                is_absent
                and self._layout.hides_submodule(path)
                and path not in (one.get("path") for one in known)
            ):
                detail = f".gitmodules names the internal-only {listing([path])}; mark that entry as internal"
                raise MirrorError(Refusal.LEAK, detail)
            if url and url not in (one.get("url") for one in known) and is_private_address(url, self._config):
                raise MirrorError(
                    Refusal.LEAK,
                    f"the address of the submodule {listing([path])} may be private; if anyone may know it, "
                    "list it under `public_submodules`; if not, `replace` it or add it to `internal_only`",
                )
