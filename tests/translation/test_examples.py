import pytest

from tests.translation import examples, rdna1_examples

EXAMPLES = examples.EXAMPLES | rdna1_examples.EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    EXAMPLES[name].check()
