import posixpath
import re
from fnmatch import fnmatchcase
from urllib.parse import unquote, unquote_to_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema import path_rules, paths


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("/v1", "/v1"),
        ("/v1", "/v1/"),
        ("/v1", "/v1/a/b"),
        ("/v1", "/v1//a;b/c%2fd/a...b/.hidden/100%"),
        ("/v1", "/%761"),
        ("/", "/a/../b"),
        ("/repos/*/readme", "/repos/app/readme/x"),
        ("/models/*:generate", "/models/m-1.5:generate"),
        ("/caf\u00e9", "/caf%C3%A9"),
        *(("/v1", f"/v1/{name}") for name in ("caf%C3%A9", "caf%E9", "voil%E0", "%E9", "%83%65%83%58%83%67/a.txt")),
        *(("/v1", f"/v1/{name}") for name in ("%CF%F0%E8%20%EC%E8%F0", "%D6%D0.%CE%C4", "caf%25E9", "%F0%9F%98%80")),
        *(("/v1", f"/v1/{name}") for name in ("50%25ab", "50%2510", "50%2520off", "10%25de-20%25off", "%25ff")),
        ("/repos/*/readme", "/repos/caf%E9/readme"),
        ("/caf%E9", "/caf%e9/a"),
        ("/%E9", "/%E9/a"),
        ("/@scope", "/@scope%2fname"),
        ("/@scope/name", "/@scope%2Fname"),
        ("/@scope/*", "/%40scope%2fname/-/name-1.0.tgz"),
        ("/npm/*", "/npm/@scope%2fname"),
        ("/@*", "/@scope%2fname"),
        ("/@scope%2fname", "/@scope%2Fname"),
        ("/projects/group%2Fapp", "/projects/group%2fapp/issues"),
    ],
)
def test_a_rule_matches_itself_and_what_lies_below(rule, path):
    assert paths.matches(rule, path)


@pytest.mark.parametrize(
    "path",
    [
        *("/v1x", "/V1", "/", "//v1", "v1", "*", "/v1;x", "/v1%2fa", "/v1.", "/./v1", "/v1#/a"),
        *("/v1/..", "/v1/../a", "/v1/%2e%2E/a", "/v1/.%2e", "/v1/a%2f..%2f..%2fb", "/v1/..\\a", "/v1/a%5c..%5c..%5cb"),
        *("/v1/..;/a", "/v1/..%3b/a", "/v1/%252e%252e/a", "/v1/%25252e%25252e/a", "/v1/%252525252e%252525252e"),
        *("/v1/%c0%ae%c0%ae/a", "/v1/..%c0%afa", "/v1/%u002e%u002e/a", "/v1/%ef%bc%8e%ef%bc%8e/a"),
        *("/v1/..%20/a", "/v1/.../a", "/v1/..%00/a", "/v1/.%09./a", "/v1/..%3fa"),
        *("/v1%ff", "/%ffv1", "/v1/.%ff./a", "/v1/%ff..%a0/a", "/v1/..%85", "/v1/..%1f/a", "/v1/.%25ff./a"),
        *("/v1/%25%ff2e%25%ff2e/a", "/v1/%25u%ff002e", "/v1/%ef%25bc%258e%ef%25bc%258e/a", "/v1/a%250d%250ab"),
        *("/v1/%e0%80%ae%e0%80%ae/a", "/v1/%f0%80%80%ae", "/v1/%f8%80%80%80%ae", "/v1/%fc%80%80%80%80%ae"),
        *("/v1/%f0%8f%bc%8e", "/v1/..%c1%1ca", "/v1/..%c1%9ca", "/v1/%c0%2e%c0%2e", "/v1/%25c0%25ae", "/v1/%e0%2580"),
    ],
)
def test_no_spelling_leads_out_of_a_rule(path):
    assert not paths.matches("/v1", path)


@pytest.mark.parametrize(
    "middle",
    ["", "a/b", "a%2fb", "a%252fb", "a%5cb", ";", "a%3f", "a%23", "@a%2freadme", "%20", "%ff", "%ff.", "%ff%20", "%1f"],
)
def test_a_star_is_exactly_one_segment(middle):
    assert not paths.matches("/repos/*/readme", f"/repos/{middle}/readme")


def test_stray_bytes_are_told_apart():
    assert not paths.matches("/caf%E9", "/caf%E8")
    assert not paths.matches("/caf%E9", "/caf%EF%BF%BD")


def test_a_restriction_holds_whether_a_server_keeps_a_stray_byte_or_drops_it():
    assert all(paths.may_match("/mcp", path) for path in ("/m%ffcp", "/%ff/mcp", "/mcp%25a0", "/%ff./mcp"))
    assert paths.may_match("/*/mcp", "/%ff/mcp")
    assert not any(paths.may_match("/mcp", path) for path in ("/caf%E9", "/50%25ab"))


def test_a_scope_does_not_reach_another_package():
    assert not paths.matches("/@scope/name", "/@scope%2fother")
    assert not paths.matches("/@scope/name", "/@scope%2fname%2f..%2fother")


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "//mcp", "/%6dcp", "/MCP", "/x/../mcp", "/mcp;a", "/mcp.json"])
def test_a_restriction_covers_every_spelling(path):
    assert paths.may_match("/mcp", path)
    assert not paths.may_match("/mcp", "/other/mcp")


def normalised(path):
    return posixpath.normpath(re.sub("/+", "/", path))


SERVERS = (
    lambda path: path,
    normalised,
    lambda path: normalised(unquote(path)),
    lambda path: normalised(unquote(unquote(path)).partition("?")[0]),
    lambda path: normalised(unquote(re.sub(";[^/]*", "", path))),
    lambda path: normalised(re.sub(";[^/]*", "", unquote(path)).replace("\\", "/")),
    lambda path: normalised(unquote(path, errors="ignore")),
    lambda path: normalised(unquote(unquote(path, errors="ignore"), errors="ignore")),
    lambda path: normalised(unquote_to_bytes(unquote_to_bytes(path)).decode(errors="ignore")),
    lambda path: normalised("/".join(map(str.strip, unquote(path, "latin-1").split("/")))),
)
PIECES = ("/", "/", "a", "b", "x", ".", "..", "%2e", "%2f", "%252f", "%252e", ";", "%3b", "\\", "%5c", "%3f", "/b")
PIECES += ("%a0", "%e9", "%25a0", "%25", "2e", "%1f")


@settings(max_examples=400)
@given(st.sampled_from(("/a", "/a/b", "/a/*/b", "/a/*", "/a/x*/b")), st.lists(st.sampled_from(PIECES), max_size=6))
def test_what_a_rule_matches_is_inside_it_for_every_kind_of_server(rule, pieces):
    wanted = rule.split("/")
    for path in ("/a/" + "".join(pieces), "/a/x" + "".join(pieces) + "/b"):
        for serve in SERVERS if paths.matches(rule, path) else ():
            served = serve(path).split("/")
            assert len(served) >= len(wanted)
            assert all(map(fnmatchcase, served, wanted)), (path, served)


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [("/a/*/c", "/a/b", True), ("/a*", "/*z/x", True), ("/", "/a", True), ("/a*", "/b*", False), ("/a", "/ab", False)],
)
def test_two_rules_have_a_common_path_when_they_overlap(first, second, overlap):
    assert (path_rules.common_example(first, second) is not None) == overlap
