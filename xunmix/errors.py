"""What xunmix raises and warns. Every message names the cause and the fix."""

import importlib
from types import ModuleType


class UnmixError(ValueError):
    """Input that xunmix cannot work with."""


class OutputExistsError(UnmixError, FileExistsError):
    """An output path that is taken."""


class StorageError(UnmixError, OSError):
    """A disk or an object store that would not give or take a file."""


class MissingExtraError(UnmixError, ImportError):
    """An optional dependency that is not installed."""


class UnmixWarning(UserWarning):
    """A result that should not be taken at face value."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. "
            f'Run pip install ".[{extra}]" in the xunmix source folder.'
        ) from error
