"""The zip archives that office files and books are."""

from io import BytesIO
from typing import Any
from zipfile import ZipFile

from lxml import etree

from whyrank.extraction.extracted import ENCRYPTED, Content, RefusedError

LARGEST_UNPACKED_MB = 1000
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def opened(content: Content) -> ZipFile:
    if content.data.startswith(OLE_SIGNATURE):  # Office wraps an encrypted file in its old container.
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in content.data
        raise RefusedError(ENCRYPTED if is_encrypted else "old Office format under a new name; save it again")
    archive = ZipFile(BytesIO(content.data))
    if sum(part.file_size for part in archive.infolist()) > LARGEST_UNPACKED_MB * 10**6:
        raise RefusedError(f"larger than {LARGEST_UNPACKED_MB} MB when unpacked")
    manifest = "META-INF/manifest.xml"
    if manifest in archive.namelist() and b"encryption-data" in archive.read(manifest):
        raise RefusedError(ENCRYPTED)
    return archive


def xml_in(archive: ZipFile, name: str) -> Any:
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(name), parser)


def local_name(tag: object) -> str:
    return str(tag).rpartition("}")[2]
