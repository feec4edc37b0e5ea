"""The airlock's nftables ruleset.

Names never reach the ruleset: it hands every connection to Guard, for as long as the lease runs.
"""

from __future__ import annotations

from ..schema.link import DNS_PORT, GATE, LEASE_MARK, LEASE_PORT, PROXY_PORT, REVOKE_MARK, TUNNEL_PORT, Link

# Appended to a ruleset, this carries a running lease through the reload in the same transaction.
KEEP_LEASE = f'add element inet airlock lease {{ "{GATE}" }}\n'

_NEIGHBOURS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert }"


def ruleset(link: Link, timeout_ms: int, published: bool = False) -> str:
    """`published` lets the relay open connections to the guest, whose 127.0.0.1 may answer them."""
    return f"""\
flush ruleset
table inet airlock {{
  set lease {{
    type ifname; flags dynamic, timeout; timeout {timeout_ms:d}ms; size 16
  }}

  chain untracked {{
    type filter hook prerouting priority raw
    udp dport 67 notrack
  }}

  chain arrive {{
    type filter hook prerouting priority mangle; policy drop
    iif lo udp dport {LEASE_PORT} meta mark {LEASE_MARK} update @lease {{ "{GATE}" }} drop
    iif lo udp dport {LEASE_PORT} meta mark {REVOKE_MARK} delete @lease {{ "{GATE}" }} drop
    iif lo accept
    meta nfproto ipv4 udp dport 67 fib daddr type {{ local, broadcast }} limit rate 10/second accept
    {_NEIGHBOURS} limit rate 50/second accept
    ip saddr 127.0.0.1 ct direction reply iifname @lease accept
    ip saddr != {link.guest} drop
    {f"ip6 saddr != {link.cidr6} drop" if link.ipv6 else "meta nfproto ipv6 goto refuse"}
    iifname != @lease goto refuse
    ct state established, related accept
    ct state != new goto refuse
    meta l4proto tcp limit rate 10000/second burst 10000 packets accept
    udp dport {DNS_PORT} limit rate 10000/second burst 10000 packets accept
    goto refuse
  }}

  chain divert {{
    type nat hook prerouting priority dstnat
    meta l4proto {{ tcp, udp }} th dport {DNS_PORT} redirect to :{DNS_PORT}
    ip daddr {link.gate} tcp dport {PROXY_PORT} accept
    meta l4proto tcp redirect to :{TUNNEL_PORT}
  }}

  chain cross {{
    type filter hook forward priority filter; policy drop
  }}

  chain leave {{
    type filter hook output priority filter; policy drop
    oif lo accept
    udp sport 67 accept
    {_NEIGHBOURS} accept
    tcp flags rst accept
    icmp type destination-unreachable accept
    icmpv6 type destination-unreachable accept
    oifname @lease {"" if published else "ct direction reply "}accept
    goto refuse
  }}

  chain refuse {{
    meta l4proto tcp reject with tcp reset
    reject
  }}
}}
"""
