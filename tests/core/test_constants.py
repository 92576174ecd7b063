"""Each of the default fit's constants is needed."""

from dataclasses import fields

import pytest

from tests.support.constant_cases import NEEDS, set_to
from xunmix.core.constants import Constants

pytestmark = pytest.mark.filterwarnings("ignore::xunmix.UnmixWarning")


@pytest.mark.parametrize("name", [field.name for field in fields(Constants)])
@pytest.mark.filterwarnings("ignore:The fit is poor")
def test_a_scene_goes_wrong_without_the_constant(name):
    need = NEEDS[name]
    assert need.error(need.seed) < need.limit
    for value in need.without:
        with set_to(name, value):
            assert need.error(need.seed) > need.limit
