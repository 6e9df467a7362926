import yaml

from tests.conftest import ROOT


def test_no_service_mounts_a_host_system_directory_or_publishes_a_port_off_loopback():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    assert [volume for service in services for volume in service["volumes"] if volume.startswith("/")] == []
    assert {port.partition(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
