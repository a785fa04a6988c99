"""Which files no source reads, going by their names and sizes, and why."""

import re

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


def reason_by_folder_name(name: str) -> str | None:
    if name.startswith("."):
        return "hidden folder"
    return "dependency folder" if name in DEPENDENCY_FOLDERS else None


def reason_by_size(name: str, size: int) -> str | None:
    is_too_large = size > LARGEST_TEXT_MB * 10**6 and size > largest_mb(type_of(name)) * 10**6
    return f"larger than {largest_mb(type_of(name))} MB" if is_too_large else None
