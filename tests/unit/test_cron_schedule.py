"""Schedules in words, as `ralph cron list --json` has printed them since format 1."""

import pytest

from ralph_git.integrations import cron_line

SCHEDULES = {
    "* * * * *": "Every minute",
    "*/15 * * * *": "Every 15 minutes",
    "0,30 * * * *": "At 0 and 30 minutes past the hour",
    "0 */2 * * *": "Every 2 hours",
    "30 */6 * * *": "At 30 minutes past the hour, every 6 hours",
    "0 2,8,14 * * *": "At 02:00, 08:00 and 14:00",
    "0-30 2 * * *": "Every minute between 02:00 and 02:30",
    "*/5 2 * * *": "Every 5 minutes, between 02:00 and 02:59",
    "*/10 9-17 * * 1-5": "Every 10 minutes, between 09:00 and 17:59, Monday through Friday",
    "0 2 * * 7": "At 02:00, only on Sunday",
    "0 2 * * 0-7": "At 02:00",
    "0 2 * * mon,wed,FRI": "At 02:00, only on Monday, Wednesday, and Friday",
    "0 2 1 * 1": "At 02:00, on day 1 of the month, or on Monday",
    "0 2 1-7 */3 *": "At 02:00, between day 1 and 7 of the month, every 3 months",
    "@hourly": "Every hour",
    "@yearly": "At 00:00, on day 1 of the month, only in January",
    "@reboot": "At start-up",
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_is_described(schedule):
    line = cron_line.build_line(schedule, cron_line.CronJob("job", "/", "", "", ()))
    assert line.describe_schedule() == SCHEDULES[schedule]
