"""Helpers that corrupt database files and inspect their contents."""

import sqlite3
from contextlib import closing

from companion.store.salvage.pages import open_pages

PAGE_SIZE = 4096


def zero_file(path):
    path.write_bytes(bytes(path.stat().st_size))


def empty_file(path):
    path.write_bytes(b"")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero_root_page(path, name):
    """Zero the root page of the table or index `name`. The WAL must be empty."""
    [(page,)] = query_file(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    overwrite_page(path, page)


def overwrite_page(path, number, content=bytes(PAGE_SIZE)):
    with path.open("r+b") as file:
        file.seek((number - 1) * PAGE_SIZE)
        file.write(content)


def list_leaf_pages(path, name):
    """Return the numbers of the leaf pages of the table `name`, in order of id."""
    [(root,)] = query_file(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    with open_pages(path) as pages:
        return [leaf.number for leaf in pages.list_leaves(root)]


def query_file(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def read_user_messages(path):
    return [text for (text,) in query_file(path, "SELECT text FROM message WHERE role = 'user' ORDER BY id")]


def find_files_containing(paths, text):
    """Return the files in the data directory that contain `text`, ignoring case."""
    return [
        path for path in paths.data.rglob("*") if path.is_file() and text.lower().encode() in path.read_bytes().lower()
    ]
