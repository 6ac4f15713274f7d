"""Converts Python's times and dollars to the API's milliseconds and millionths."""

import math
from datetime import datetime, timedelta

Duration = float | timedelta
"""A length of time. A number is in seconds."""


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def milliseconds(duration: Duration | None) -> int | None:
    return None if duration is None else math.ceil(seconds(duration) * 1000)


def micros(dollars: float | None) -> int | None:
    return None if dollars is None else round(dollars * 1_000_000)


def timestamp(time: datetime | None) -> int | None:
    return None if time is None else math.ceil(time.timestamp() * 1000)
