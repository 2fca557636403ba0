from tests.helpers import run_python


def test_with_version_2_behaviour_off():
    result = run_python("import pytest; exit(pytest.main(['-q', 'tests/runtime/version_1.py']))")
    assert result.returncode == 0, result.stdout[-5000:]
