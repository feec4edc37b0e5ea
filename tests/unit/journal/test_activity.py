from datetime import UTC, datetime, timedelta

from airlock.host.journal.activity import MAX_ROWS, Destination, activity

START = datetime(2026, 3, 2, tzinfo=UTC)
END = START + timedelta(hours=24)


def record(hour, kind, verdict, host="files.example.com", **fields):
    time = (START + timedelta(hours=hour)).isoformat()
    return {"time": time, "source": "guard", "kind": kind, "verdict": verdict, "host": host, "port": 443, **fields}


def test_a_connection_counts_once_with_the_bytes_of_its_transfers():
    records = [
        record(1, "dns", "allow"),
        record(1, "connect", "allow", count=3),
        record(1, "transfer", "allow", count=3, bytes_out=10, bytes_in=200),
        record(2, "transfer", "deny", reason="bytes_out_limit", bytes_out=5),
        record(2, "connect", "error"),
    ]
    result = activity(records, START, END)
    assert (result.allowed, result.reached) == (3, (Destination("files.example.com:443", "", 3, 15, 200, failed=1),))
    assert result.refused == (Destination("files.example.com:443", "bytes_out_limit", 1),)


def test_denials_fall_in_their_half_hour_and_older_ones_are_left_out():
    records = [record(hour, "dns", "deny", count=2) for hour in (-0.01, 0, 0.49, 0.5, 24.01)]
    assert activity(records, START, END).denials == (4, 2, *[0] * 45, 2)


def test_a_flood_of_names_gives_a_short_table_that_still_adds_up():
    result = activity((record(1, "dns", "deny", f"n{number}.example.com") for number in range(11_000)), START, END)
    assert len(result.refused) == MAX_ROWS
    assert sum(place.count for place in result.refused) == sum(result.denials) == 11_000
