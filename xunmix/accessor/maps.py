"""Methods that put finished maps on the ground."""

from xunmix.accessor.base import Methods


class MapMethods(Methods):
    pass
