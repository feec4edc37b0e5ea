import pytest

pytest.register_assert_rewrite("tests.faults.developer", "tests.faults.faults", "tests.faults.victim")
