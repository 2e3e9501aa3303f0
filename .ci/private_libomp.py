"""Edits a copy of macOS's libomp.dylib, so that it can run beside another, such as PyTorch's.

Two things join the copies in a process. Each registers under one name as it starts, and ends the
process if another has. And the loader merges their weak symbols, so that one's threads call into
the other. The wheel's repair step signs the edited file again.
"""

import struct
import sys
from pathlib import Path

MACH_O_64, HEADER_BYTES, FLAGS_AT = 0xFEEDFACF, 32, 24
WEAK_DEFINES, BINDS_TO_WEAK = 0x8000, 0x10000
LC_DYLD_INFO_ONLY, WEAK_BIND_AT = 0x80000022, 24


def rename_registration(library: bytearray) -> None:
    shared, own = b"__KMP_REGISTERED_LIB_%d", b"__CYK_REGISTERED_LIB_%d"
    at = library.index(shared)
    library[at : at + len(own)] = own


def keep_weak_symbols_private(library: bytearray) -> None:
    """Their pointers start at the library's own definitions, so it is enough not to rebind them."""
    magic, *_, n_commands, _, flags = struct.unpack_from("<7I", library)
    if magic != MACH_O_64:
        raise ValueError("libomp is not a Mach-O file for one 64-bit architecture")
    struct.pack_into("<I", library, FLAGS_AT, flags & ~(WEAK_DEFINES | BINDS_TO_WEAK))
    at = HEADER_BYTES
    for _ in range(n_commands):
        command, size = struct.unpack_from("<2I", library, at)
        if command == LC_DYLD_INFO_ONLY:
            start, length = struct.unpack_from("<2I", library, at + WEAK_BIND_AT)
            library[start : start + length] = bytes(length)  # 0 is the opcode that ends the table.
            return
        at += size
    raise ValueError("libomp has no table of weak bindings that this script knows")


if __name__ == "__main__":
    path = Path(sys.argv[1])
    edited = bytearray(path.read_bytes())
    rename_registration(edited)
    keep_weak_symbols_private(edited)
    path.unlink()  # It may be a hard link into conda's cache.
    path.write_bytes(edited)
