from contextlib import contextmanager

import keyring
from keyring.backend import KeyringBackend


class InMemoryKeyring(KeyringBackend):
    priority = 0

    def __init__(self):
        super().__init__()
        self.passwords = {}

    def get_password(self, service, username):
        return self.passwords.get(username)

    def set_password(self, service, username, password):
        self.passwords[username] = password

    def delete_password(self, service, username):
        del self.passwords[username]


@contextmanager
def use_in_memory_keyring():
    """Install an in-memory keyring (tests have none by default), and yield its passwords by account."""
    original, backend = keyring.get_keyring(), InMemoryKeyring()
    keyring.set_keyring(backend)
    try:
        yield backend.passwords
    finally:
        keyring.set_keyring(original)
