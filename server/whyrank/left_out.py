"""Which files no source reads, going by their names and sizes, and why."""

import re
from collections.abc import Callable

from whyrank.filetypes import LARGEST_TEXT_MB, largest_mb, type_of

DEPENDENCY_FOLDERS = frozenset({"node_modules", "__pycache__", "bower_components"})
SECRET_NAME = re.compile(
    r"""(?: (?:.*\.)?env | \.env[._-].* | \.envrc | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | .*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfvars|tfvars\.json|tfstate|tfstate\.backup|ovpn)
      | [._]netrc | \.?htpasswd | \.(?:pgpass|npmrc|pypirc|git-credentials) | kubeconfig | credentials | secrets
      | (?:.*[._-])?(?:secrets?|credentials)(?!\.rst\.)(?:\.\w+)?
        \.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|csv|xml)
      | (?:client_secret|service[_-]?account).*\.json | .*accesskeys\.csv | wp-config\.php | whyrank\.toml
    )(?:\.(?:bak|old|orig|save)|~)?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
GENERATED_NAME = re.compile(
    r".*\.(?:min\.(?:js|css)|(?:js|css)\.map|lock)|(?:package|pnpm)-lock\.\w+|go\.sum|.*~|~\$.*"
    # A bundler's output, named by its hash. A date or a word is none.
    r"|.*[.-](?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,32}(?:\.chunk)?\.(?:js|css)"
)
UNREAD_TYPES = frozenset({"doc", "ppt", "odp", "pages", "numbers", "msg", "mobi"})
PICTURE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "webp", "ico", "bmp", "tif", "tiff", "heic", "svg", "psd"})
BINARY_TYPES = frozenset(
    """mp3 wav flac ogg m4a mp4 mov mkv avi webm zip gz tgz bz2 xz zst 7z rar tar jar whl iso dmg exe dll so dylib a o
    class pyc wasm ttf otf woff woff2 sqlite db parquet npy npz pkl pt onnx safetensors gguf""".split()  # noqa: SIM905
)
REASONS_BY_TYPE = {
    **dict.fromkeys(PICTURE_TYPES, "picture"),
    **dict.fromkeys(BINARY_TYPES, "binary file"),
    **dict.fromkeys(UNREAD_TYPES, "format that whyrank does not read"),
}


def reason_by_file_name(name: str, *, was_named: bool = False, is_hidden: bool | None = None) -> str | None:
    """A hidden or generated file is read if the user named it. A secret one never is."""
    if SECRET_NAME.fullmatch(name):
        return "secret file"
    if "." in name and (reason := REASONS_BY_TYPE.get(name.rpartition(".")[2].lower())):
        return reason
    if was_named:
        return None
    if name.startswith(".") if is_hidden is None else is_hidden:
        return "hidden file"
    return "generated file" if GENERATED_NAME.fullmatch(name) else None


def reason_by_path(path: str, is_asked_for: Callable[[str], bool]) -> str | None:
    """A folder's path ends in a slash. What is hidden, or lies in a hidden folder, is read only if it is asked for."""
    is_hidden = "/." in f"/{path}" and ("/.git/" in f"/{path.lower()}/" or not is_asked_for(path))
    name = path.removesuffix("/").rpartition("/")[2]
    if not path.endswith("/"):
        return reason_by_file_name(name, is_hidden=is_hidden)
    return "hidden folder" if is_hidden else "dependency folder" if name in DEPENDENCY_FOLDERS else None


def reason_by_size(name: str, size: int) -> str | None:
    is_too_large = size > LARGEST_TEXT_MB * 10**6 and size > largest_mb(type_of(name)) * 10**6
    return f"larger than {largest_mb(type_of(name))} MB" if is_too_large else None
