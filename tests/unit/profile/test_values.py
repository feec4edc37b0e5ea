import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import (
    AllowRule,
    parse_allow_entry,
    parse_host,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.durations import parse_duration
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.sizes import MAX_SIZE, format_size, parse_size


@pytest.mark.parametrize(
    ("entry", "domain", "ports"),
    [
        ("example.com", "example.com", ()),
        (" Example.COM.:443,80,443 ", "example.com", (80, 443)),
        ("*.example.com:443", "*.example.com", (443,)),
        (".Example.com", "*.example.com", ()),
        (".example.com:80, 443", "*.example.com", (80, 443)),
        ("example.com: 80 ,443", "example.com", (80, 443)),
        ("_acme.my_host", "_acme.my_host", ()),
        ("1password.com", "1password.com", ()),
        ("Bücher.example", "xn--bcher-kva.example", ()),
        ("*.bücher.example.", "*.xn--bcher-kva.example", ()),
        ("10.0.0.5:5432", "10.0.0.5", (5432,)),
        ("2001:DB8:0::1", "2001:db8::1", ()),
        ("2001:db8::1:443", "2001:db8::1:443", ()),
        ("[2001:db8::1]:80,443", "2001:db8::1", (80, 443)),
        ("::ffff:10.0.0.1", "::ffff:a00:1", ()),
        ("HTTPS://example.com/", "example.com", (443,)),
        ("http://example.com", "example.com", (80,)),
        ("https://[2001:db8::1]:8443/", "2001:db8::1", (8443,)),
    ],
)
def test_an_allow_entry_has_one_canonical_form(entry, domain, ports):
    rule = parse_allow_entry(entry)
    assert rule == AllowRule(domain, ports)
    assert parse_allow_entry(str(rule)) == rule


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("", "empty"),
        (":443", "empty"),
        ("example.com/path", "path or query"),
        ("https://example.com/?q=1", "path or query"),
        ("ssh://example.com", "scheme"),
        ("https://example.com:80,443", "one port"),
        ("10.0.0.0/8", "range"),
        ("10.0.0.1-10.0.0.9", "range"),
        ("2001:db8::/32", "range"),
        ("example.com:https", "not a port"),
        ("example.com:80-90", "not a port"),
        ("example.com:0", "not a port"),
        ("example.com:65536", "not a port"),
        ("example.com:", "not a port"),
        ("example.com:\u0664\u0664\u0663", "not a port"),
        ("*", "misplaced"),
        ("a.*.com", "misplaced"),
        ("*example.com", "misplaced"),
        ("*.com", "too wide"),
        ("*.10.0.0.1", "ends in a number"),
        ("example.123", "ends in a number"),
        ("010.0.0.1", "ends in a number"),
        ("0x7f000001", "ends in a number"),
        ("example.com..", "not a host name"),
        ("-a.com", "not a host name"),
        *((f"a.com{gap}b.com", "one entry a line") for gap in (" ", "\t", "\n", "\u00a0", ",", ", ", " , ", ";")),
        *((entry, "one entry a line") for entry in (".a.com .b.com", "a.com:443 b.com:443", "a.com:443,b.com:443")),
        *((entry, "one entry a line") for entry in ("https://a.com/ https://b.com/", "10.0.0.1 10.0.0.2", "::1 ::2")),
        (".com", "too wide"),
        (".10.0.0.1", "ends in a number"),
        ("..example.com", "not a host name"),
        ("https://.example.com", "starts with a dot"),
        ("a" * 64 + ".com", "not a host name"),
        ("a.com\uff0fb", "not a host name"),
        ("fa\u00df.example", "two different IDNA forms"),
        ("fe80::1%eth0", "names a link"),
        ("[example.com]:443", "not an IPv6 address"),
    ],
)
def test_a_faulty_allow_entry_is_refused_with_its_cause(entry, cause):
    with pytest.raises(ValueError, match=cause):
        parse_allow_entry(entry)


@pytest.mark.parametrize("entry", ["https://me:hunter2@example.com", "me:hunter2@example.com", "a.com/?key=hunter2"])
def test_a_refusal_repeats_no_password(entry):
    with pytest.raises(ValueError) as caught:
        parse_allow_entry(entry)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("text", ["example.com:443", "https://example.com", "[::1]"])
def test_a_domain_is_a_host_alone(text):
    with pytest.raises(ValueError, match=r"host alone|IPv6"):
        parse_host(text)


@given(st.text("aZ09.:*[]/,-_@% \n\u00fc\u3002\uff11", max_size=12))
def test_any_text_is_refused_or_becomes_a_rule_that_reads_back(text):
    try:
        rule = parse_allow_entry(text)
    except ValueError as error:
        assert str(error).isprintable()
    else:
        assert set(rule.domain) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:*-_")
        assert parse_allow_entry(str(rule)) == rule


@pytest.mark.parametrize(
    ("text", "size"),
    [("4GiB", 4 << 30), ("4 gib", 4 << 30), ("20GB", 20 * 10**9), ("1.5KiB", 1536), ("512", 512), ("7b", 7)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4G", "ambiguous; write 4GiB"),
        ("4Gi", "unknown unit"),
        ("0", "positive"),
        ("-1GiB", "positive"),
        ("9999999TiB", "out of range"),
        ("1.5", "fraction of a byte"),
        ("1,5GiB", "not a size"),
    ],
)
def test_a_faulty_size_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_size(text)


@given(st.integers(1, MAX_SIZE))
def test_a_printed_size_reads_back(size):
    assert parse_size(format_size(size)) == size


def test_durations():
    assert [parse_duration(text) for text in ("45s", "8h", "1h30m", "2d")] == [45, 28800, 5400, 172800]
    for text in ("", "8", "0h", "1.5h", "-1h", "1M", "8h later"):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(text)
