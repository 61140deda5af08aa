import pytest

from tidegate.alerts.routing import Routing


@pytest.mark.parametrize("suffix", ["yml", "yaml", "YML", "Yaml"])
def test_a_broken_file_names_its_recipients_under_any_suffix_that_makes_it_a_pipeline(tmp_path, suffix):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / f"pipelines/orders.{suffix}").write_text("alerts: {email: [shop@example.com]}\nsorce: {}\n")

    assert Routing(tmp_path).route_of("orders") == {"email": ["shop@example.com"]}
