"""A zip archive of one table."""

import contextlib
import shutil
import zipfile
import zlib
from collections.abc import Iterator

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.files import FileSplit
from driftwatch.sources.formats import by_magic
from driftwatch.sources.formats.excel import read_excel
from driftwatch.sources.limits import check_size
from driftwatch.sources.memory import scratch_folder
from driftwatch.sources.names import is_sidecar, notes_among, suffix_of
from driftwatch.sources.storage import File
from driftwatch.sources.text.files import read_text, stream_format


def read_zip(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    with file.blamed("a zip archive"), file.open() as source:
        try:
            with zipfile.ZipFile(source) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    yield from read_excel(file, reading, selection)
                else:
                    yield from _read_member(file, archive, _only_table(archive), reading, selection)
        except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
            raise EOFError(str(error)) from None


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [item for item in archive.infolist() if not item.is_dir() and not is_sidecar(item.filename.split("/"))]
    notes = notes_among([item.filename for item in files])
    tables = [item for item in files if item.filename not in notes]
    if len(tables) != 1:
        examples = ", such as " + " ".join(repr(item.filename) for item in tables[:3]) if tables else ""
        raise DataError(f"it holds {len(tables)} data files{examples}, not one: unpack it")
    if tables[0].flag_bits & 1 or suffix_of(tables[0].filename) == ".zip":
        raise DataError("it has a password, or holds another archive: unpack it")
    return tables[0]


def _read_member(
    file: File, archive: zipfile.ZipFile, member: zipfile.ZipInfo, reading: ReadOptions, selection: Selection
) -> Iterator[Chunk]:
    name = f"{file.name}/{member.filename}"
    check_size(member.file_size, file.size, name, "Unpack it first")
    with archive.open(member) as stream, contextlib.ExitStack() as resources:
        head = stream.read(2**16)
        stream.seek(0)
        if not (binary := by_magic(head)):
            yield from read_text(stream, name, stream_format(name, head, reading), reading, selection)
            return
        if (binary, suffix_of(name)) == ("zip", ""):
            raise DataError(f"{name} is another archive: unpack it")
        copy = scratch_folder(resources) / "table"  # The binary formats are not read from start to end.
        with copy.open("wb") as sink:
            shutil.copyfileobj(stream, sink)
        yield from FileSplit(File(name, str(copy), member.file_size, file.modified), reading).read(selection)
