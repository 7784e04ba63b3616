"""Bytes into text, for files that state no encoding."""

# What Windows, macOS and Excel save in. With all of the library's encodings, a short file can pass for an odd one.
ENCODINGS = [
    "utf_8",
    "utf_16",
    "gb18030",
    "cp932",
    "cp949",
    "cp874",
    *(f"cp{n}" for n in (1252, 1250, 1251, 1253, 1254, 1256)),
]


def text_of(content: bytes) -> str:
    import charset_normalizer  # here, since most runs read no such file

    return str(charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS).best() or "")
