import pytest

from tests.translation.examples import EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    EXAMPLES[name].check()
