"""Writes checkpoints as docs/checkpoints.md describes them, and so also ones that no warden would."""

import json
import struct

MOUNT, FOLDER, FILE, BYTES, ATTRIBUTE, CLOSE, SYMLINK, NODE, LINK = range(1, 10)
TIMES = (0, 0, 0, 0)


def record(kind, *fields):
    def encode(field):
        return (
            struct.pack(">Q", field)
            if isinstance(field, int)
            else field.encode() + b"\0"
            if isinstance(field, str)
            else field
        )

    payload = b"".join(map(encode, fields))
    return struct.pack(">BI", kind, len(payload)) + payload


def file(name, data=b"x", link=0):
    return record(FILE, name, len(data), link, "") + record(BYTES, 0, data) + record(CLOSE, 0o644, *TIMES)


def mount(*entries, path=""):
    return record(MOUNT, path) + b"".join(entries) + record(CLOSE, 0o777, *TIMES)


def stored_raw(data):
    """A zstd frame that compresses nothing."""
    pieces = [data[at : at + (1 << 16)] for at in range(0, len(data), 1 << 16)]
    heads = [(len(each) << 3 | (at == len(pieces) - 1)).to_bytes(3, "little") for at, each in enumerate(pieces)]
    return b"\x28\xb5\x2f\xfd\0\x38" + b"".join(head + each for head, each in zip(heads, pieces, strict=True))


def exported(*sections, **facts):
    records = record(1, json.dumps({"profile": "default"} | facts).encode())
    for section in sections:
        records += b"".join(record(2, section[at : at + 50000]) for at in range(0, len(section), 50000)) + record(3, 0)
    return b"sandpool checkpoint 1 p\n" + bytes(32) + stored_raw(records + record(4))
