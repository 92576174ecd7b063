"""Methods that label and prepare a cube."""

from xunmix.accessor.base import Methods


class PrepareMethods(Methods):
    pass
