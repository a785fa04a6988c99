"""What a folder's listing leaves out, and why."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from whyrank.globs import IgnoreList

IGNORE_FILES = (".gitignore", ".ignore", ".whyrankignore")
"""Later ones overrule earlier ones."""
DEPENDENCY_FOLDERS = frozenset({"node_modules", "__pycache__", "bower_components"})
SECRET_NAME = re.compile(
    r"""(?: (?:.*\.)?env | \.env[._-].* | \.envrc | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | .*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfvars|tfvars\.json|tfstate|tfstate\.backup|ovpn)
      | [._]netrc | \.?htpasswd | \.(?:pgpass|npmrc|pypirc|git-credentials) | kubeconfig | credentials | secrets
      | (?:.*[._-])?(?:secrets?|credentials)(?!\.rst\.)(?:\.\w+)?
        \.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|csv|xml)
      | (?:client_secret|service[_-]?account).*\.json | .*accesskeys\.csv | wp-config\.php
    )(?:\.(?:bak|old|orig|save)|~)?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
GENERATED_NAME = re.compile(r".*\.(?:min\.(?:js|css)|(?:js|css)\.map|lock)|(?:package|pnpm)-lock\.\w+|go\.sum|.*~")
UNREAD_TYPES = frozenset({"pdf", "doc", "docx", "ppt", "pptx", "xls", "xlsx", "odt", "ods", "odp", "epub", "rtf"})
BINARY_TYPES = frozenset(
    """png jpg jpeg gif webp ico bmp tif tiff heic svg psd mp3 wav flac ogg m4a mp4 mov mkv avi webm zip gz tgz bz2 xz
    zst 7z rar tar jar whl iso dmg exe dll so dylib a o class pyc wasm ttf otf woff woff2 sqlite db parquet npy npz
    pkl pt onnx safetensors gguf""".split()  # noqa: SIM905
)


def reason_by_file_name(name: str, *, was_named: bool = False) -> str | None:
    """A hidden or generated file is read if the user named it. A secret one never is."""
    if SECRET_NAME.fullmatch(name):
        return "secret file"
    extension = name.rpartition(".")[2].lower() if "." in name else ""
    if extension in BINARY_TYPES:
        return "binary file"
    if extension in UNREAD_TYPES:
        return "format that whyrank does not read"
    if was_named:
        return None
    if name.startswith("."):
        return "hidden file"
    return "generated file" if GENERATED_NAME.fullmatch(name) else None


def reason_by_folder(path: str) -> str | None:
    name = os.path.basename(path)
    if name.startswith("."):
        return "hidden folder"
    if name in DEPENDENCY_FOLDERS or os.path.exists(os.path.join(path, "pyvenv.cfg")):
        return "dependency folder"
    if os.path.exists(os.path.join(path, "catalog.sqlite")) and os.path.isdir(os.path.join(path, "locks")):
        return "a whyrank index"
    return None


@dataclass(frozen=True, slots=True)
class Ignores:
    """The ignore files in force in one folder, outermost first, each with the folder that it counts from."""

    files: tuple[tuple[str, IgnoreList], ...] = ()

    @classmethod
    def above(cls, root: Path) -> "Ignores":
        """The rules that a repository around `root` sets for it. None if they ignore `root`, which the user named."""
        ignores = cls()
        top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), root)
        for folder in reversed(root.parents):
            if folder.is_relative_to(top):
                ignores = ignores.entering(str(folder))
                if ignores.match(str(folder / root.relative_to(folder).parts[0]), is_folder=True):
                    return cls()
        return ignores

    def entering(self, folder: str) -> "Ignores":
        """Raises OSError for an ignore file that cannot be read, since it may name what must stay out."""
        base = os.path.join(folder, "")
        found = [_read(base + name) for name in (".git/info/exclude", *IGNORE_FILES) if os.path.isfile(base + name)]
        return Ignores((*self.files, *((base, spec) for spec in found))) if found else self

    def match(self, path: str, *, is_folder: bool) -> bool:
        for base, spec in reversed(self.files):
            verdict = spec.verdict(path[len(base) :].replace(os.sep, "/"), is_folder=is_folder)
            if verdict is not None:
                return verdict
        return False


def _read(path: str) -> IgnoreList:
    import chardet

    content = Path(path).read_bytes()
    return IgnoreList(content.decode(chardet.detect(content)["encoding"] or "utf-8", errors="replace").splitlines())
