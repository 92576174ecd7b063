"""Methods that relate spectra to a library."""

from xunmix.accessor.base import Methods


class LibraryMethods(Methods):
    pass
