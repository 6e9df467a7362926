import asyncio

from structlog.testing import capture_logs

from labd.core.settings import Settings
from labd.daemon.alerts import Alerts
from tests.lab import until
from tests.webhook import run_webhook

SPEED = 1000


def make_alerts(data_directory, url):
    return Alerts(Settings(name="bench", data=data_directory, simulated=True, speed=SPEED, alerts=[url]))


async def test_alerts_outlast_an_outage_of_over_ten_minutes_and_a_restart(tmp_path):
    with run_webhook() as webhook, capture_logs() as log_entries:
        webhook.is_available = False
        alerts = make_alerts(tmp_path, webhook.alert_url)
        alerts.start()
        for title in ("first", "second"):
            alerts.send(title, "body")
        await asyncio.to_thread(until, lambda: webhook.refused_count > 14)  # 5 + 15 + 30 + 11 × 60 s.
        await alerts.close()
        await asyncio.sleep(1.5)  # A request of the stopped daemon may still be in flight.

        webhook.is_available = True
        restarted = make_alerts(tmp_path, webhook.alert_url)
        restarted.start()
        await asyncio.to_thread(until, lambda: len(webhook.alerts) == 2)
        await restarted.close()
    assert [alert["title"] for alert in webhook.alerts] == ["first", "second"]
    [entry] = log_entries
    assert "503" in entry["reason"]
    assert "secret-path" not in (tmp_path / "alerts.json").read_text()


async def test_a_test_alert_gives_the_reason_for_a_failure_without_the_address(tmp_path):
    with run_webhook() as webhook:
        assert await make_alerts(tmp_path, webhook.alert_url).send_test() == {1: None}
        assert webhook.find_alerts("test alert")
        webhook.is_available = False
        url = f"ntfy://user:hunter2@127.0.0.1:{webhook.port}/private-topic?mode=private"
        reason = (await make_alerts(tmp_path, url).send_test())[1]
    assert "503" in reason
    assert "private-topic" not in reason
    assert "hunter2" not in reason
