"""Methods that store a result."""

from xunmix.accessor.base import Methods


class StoreMethods(Methods):
    pass
