"""Text in a cell of CSV. Nothing here needs NumPy."""


def cell(text: str) -> str:
    """Quoted as RFC 4180 asks. An apostrophe keeps a spreadsheet from running the text as a formula."""
    if text.lstrip()[:1] in ("=", "+", "-", "@") or text[:1] in ("\t", "\r"):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\r\n') else text
