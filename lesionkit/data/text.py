"""Bytes into text, for files that state no encoding."""


def text_of(content: bytes) -> str:
    import charset_normalizer  # here, since most runs read no such file

    return str(charset_normalizer.from_bytes(content).best() or "")
