"""Recognizes credential files by content, and removes isolated credentials from other documents."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from companion.core.types.workspace import SkipReason

if TYPE_CHECKING:
    from detect_secrets.plugins.base import RegexBasedDetector

PLACEHOLDER = "[secret left out]"
MIN_SECRET_LINE_RATIO = 1 / 8
"""With this share of secret lines, a file is a list of credentials, and its other lines may be secret too."""
MAX_TABLE_LINES = 200
MAX_LINE_LENGTH = 4000

_SECRET_FIELD = (
    r"(?:pass(?:word|wd|phrase|wort)|pwd|kennwort|wachtwoord|mot de passe|contraseña|senha|hasło|пароль|密码|密碼"
    r"|パスワード|비밀번호|(?:client|api|app|shared|totp)[ _-]?secret|(?:api|secret|private|access|recovery)[ _-]?key"
    r"|(?:access|refresh|auth|api|bot)[ _-]?token|(?:seed|recovery)[ _-]?phrase)"
)
_SECRET_COLUMN = re.compile(rf"(?:\w+[ _.-])?{_SECRET_FIELD}s?", re.IGNORECASE)
_SECRET_JSON_FIELD = re.compile(rf'(?:{_SECRET_FIELD}|"(?:token|auth|secret))"\s*:\s*"[^"]', re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(
    rf"""{_SECRET_FIELD}(?: (?:for|of|to) [^:=\n]{{1,40}})?["'*`]* ?[:=：][ \t*]*(?P<value>\S[^\n]*)""", re.IGNORECASE
)
_SECRET_FILE_NAME = re.compile(rf"{_SECRET_FIELD}|credential|logins|(?:backup|recovery)[ _-]?codes", re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    r"-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-{4,5}.{0,20000}?(?:-{4,5} ?END [A-Z0-9 ]+-{4,5}|\Z)"
    r"|PuTTY-User-Key-File-\d.{0,20000}?(?:Private-MAC: \w+|\Z)",
    re.DOTALL,
)
_LONG_TOKEN = re.compile(r"\S{20,2000}")
_WEB_ADDRESS = re.compile(r"(?:\w+://\S+|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?:/\S*)?)")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_NUMERIC_CODE = re.compile(r"\d{4} ?\d{4}")
_CHARACTER_CLASSES = (str.islower, str.isupper, str.isdigit, "!#$%&*+?@^~".__contains__)
_SEPARATORS = ",;\t|"


def screen_text(name: str, text: str) -> tuple[str, SkipReason | None]:
    """Return `text` without its credentials, or "" and a reason if the file `name` consists of credentials."""
    if text.startswith(("{", "[")) and _SECRET_JSON_FIELD.search(text):
        return "", SkipReason.PASSWORDS
    without_keys = _PRIVATE_KEY.sub(PLACEHOLDER, text)
    if len(without_keys) < len(text) / 2:
        return "", SkipReason.KEY
    lines = without_keys.split("\n")
    content_lines = [line for line in lines if line.strip()]
    screened_lines = list(map(_remove_secrets, lines))
    secret_count = sum(line != screened for line, screened in zip(lines, screened_lines, strict=True))
    # A single secret is removed from a note, unless it is the note's only line.
    is_secret_list = secret_count >= max(min(2, len(content_lines)), len(content_lines) * MIN_SECRET_LINE_RATIO, 1)
    if is_secret_list or _has_password_table(content_lines) or _is_named_password_list(name, content_lines):
        return "", SkipReason.PASSWORDS
    return "\n".join(screened_lines), None


def has_private_key(text: str) -> bool:
    return bool(_PRIVATE_KEY.search(text))


def _remove_secrets(line: str) -> str:
    assignment = _SECRET_ASSIGNMENT.search(line)
    if assignment and _is_secret_value(assignment["value"]):
        line = line[: assignment.start("value")] + PLACEHOLDER
    return _LONG_TOKEN.sub(lambda match: PLACEHOLDER if _is_service_token(match[0]) else match[0], line)


def _is_secret_value(value: str) -> bool:
    """Tell the value of a password field from prose, as in "Choosing a password: make it long and easy to recall"."""
    words = value.split()
    is_passphrase = len(words) <= 24 and not re.search(r"[.,?;]", value)
    return not value.startswith(PLACEHOLDER) and (len(words) == 1 or is_passphrase or _is_password_like(words[0]))


def _is_service_token(token: str) -> bool:
    is_plain_word = token.isalpha() and (token.islower() or not token.isascii())
    return not is_plain_word and any(any(detector.analyze_string(token)) for detector in _load_detectors())


@cache
def _load_detectors() -> tuple["RegexBasedDetector", ...]:
    """Return the detectors of vendors' token formats. Entropy and keyword detectors are for code, not for prose."""
    from detect_secrets.plugins import aws, azure_storage_key, basic_auth, discord, github_token, jwt, sendgrid, slack
    from detect_secrets.plugins.stripe import StripeDetector

    return (
        aws.AWSKeyDetector(),
        azure_storage_key.AzureStorageKeyDetector(),
        basic_auth.BasicAuthDetector(),
        discord.DiscordBotTokenDetector(),
        github_token.GitHubTokenDetector(),
        jwt.JwtTokenDetector(),
        sendgrid.SendGridDetector(),
        slack.SlackDetector(),
        StripeDetector(),
    )


def _has_password_table(lines: list[str]) -> bool:
    """Return whether a table has a filled password column or, whatever its header, mostly rows that are logins."""
    for separator in _SEPARATORS:
        rows = list(islice(_split_rows(lines, separator), MAX_TABLE_LINES))
        for index, header in enumerate(rows):
            columns = [column for column, cell in enumerate(header) if _SECRET_COLUMN.fullmatch(cell)]
            if columns and all(len(cell.split()) <= 3 and not cell.endswith(".") for cell in header):
                records = [row for row in rows[index + 1 : index + 20] if len(row) == len(header)]
                if any(len(row[column].strip("-:").split()) == 1 for row in records for column in columns):
                    return True
        if 2 * sum(map(_is_login_row, rows)) >= min(len(lines), MAX_TABLE_LINES) > 0:
            return True
    return False


def _split_rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    for line in lines:
        if separator in line:
            cells = next(csv.reader([line[:MAX_LINE_LENGTH].replace("\r", "")], delimiter=separator))
            yield [cell.strip(' *"\ufeff') for cell in cells]


def _is_login_row(cells: list[str]) -> bool:
    """Return whether a site comes before a password, with a cell for the user name between them."""
    site_column = next((column for column, cell in enumerate(cells) if _WEB_ADDRESS.fullmatch(cell)), len(cells))
    return any(map(_is_password_like, cells[site_column + 2 : site_column + 3]))


def _is_named_password_list(name: str, lines: list[str]) -> bool:
    """Return whether `name` announces credentials and the lines are terse, as in "bank sam hunter2"."""
    if not lines or not _SECRET_FILE_NAME.search(PurePosixPath(name).stem):
        return False
    sample = [line[:MAX_LINE_LENGTH] for line in lines[:MAX_TABLE_LINES]]
    words = list(chain.from_iterable(re.split(r"[\s,;|:/]+", line) for line in sample))
    secret_count = sum(_is_password_like(word, min_class_count=2) for word in words)
    return 15 * (secret_count + sum(bool(_NUMERIC_CODE.search(line)) for line in sample)) >= len(words)


def _is_password_like(word: str, min_class_count: int = 3) -> bool:
    if not 6 <= len(word) <= 64 or " " in word or word.rstrip("!?.").replace("-", "").isalpha():
        return False
    class_count = sum(any(map(is_in_class, word)) for is_in_class in _CHARACTER_CLASSES)
    return class_count >= min_class_count and not (_EMAIL_ADDRESS.fullmatch(word) or _WEB_ADDRESS.fullmatch(word))
