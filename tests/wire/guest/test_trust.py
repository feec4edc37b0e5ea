"""A new Debian guest gets its roots without `update-ca-certificates`, and must end up as that would leave it."""

import pytest

from airlock.certificates import new_authority
from airlock.host.guest.configuration import configure
from tests.wire.guest.helpers import CA, settings

STORE = "cd /etc/ssl/certs; find . -type l -printf '%p %l\\n' | sort; sort ca-certificates.crt | md5sum"
NOTING = "#!/bin/sh\ntouch /updated\nexec /usr/sbin/update-ca-certificates\n"
TRUSTS = "cat >/root/asked; openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs /root/asked || true"


@pytest.fixture
def guest(debian):
    """With few roots, no hook, and a note of each update."""
    debian.sh("rm -f /etc/ca-certificates/update.d/*; sed -i '/^#/d' /etc/ca-certificates.conf")
    debian.sh("sed -i '4,$d' /etc/ca-certificates.conf; update-ca-certificates --fresh")
    debian.write("/usr/local/sbin/update-ca-certificates", NOTING)
    debian.sh("chmod +x /usr/local/sbin/update-ca-certificates")
    return debian


def test_the_store_is_as_an_update_leaves_it(guest):
    company = new_authority("company").certificate
    configure(guest.shell, settings(ca_bundle=company))
    before = guest.sh(f"test ! -e /updated; {STORE}")
    assert [guest.sh(TRUSTS, root) for root in (CA, company)] == ["/root/asked: OK\n"] * 2
    assert "OK" not in guest.sh(TRUSTS, new_authority("stranger").certificate)
    guest.sh("/usr/sbin/update-ca-certificates --fresh")
    assert guest.sh(STORE) == before
    assert CA in guest.sh("cat /etc/airlock/ca-bundle.pem")


def test_a_guest_that_gets_no_root_keeps_its_store_with_no_update(guest):
    before = guest.sh(STORE)
    configure(guest.shell, settings(ca_certificate=""))
    assert guest.sh(f"test ! -e /updated; {STORE}") == before


def test_two_roots_of_one_name_are_both_found_by_their_hash(guest):
    namesake = new_authority("test").certificate
    configure(guest.shell, settings(ca_bundle=namesake))
    assert guest.sh("cat /etc/ssl/certs/$(openssl x509 -noout -subject_hash).[0-9]", CA) == CA + namesake


def test_a_runtime_with_a_store_of_its_own_hears_of_the_root(guest):
    guest.write("/etc/ca-certificates/update.d/runtime", "#!/bin/sh\ncat >/heard\n")
    guest.sh("chmod +x /etc/ca-certificates/update.d/runtime")
    configure(guest.shell, settings())
    assert guest.sh("cat /heard") == "+/etc/ssl/certs/airlock-managed-1.pem\n"


@pytest.mark.parametrize("undone", ["", "rm airlock-managed-1.pem"], ids=["all linked", "only hashed"])
def test_a_pass_that_was_killed_is_finished_by_the_next(guest, undone):
    stock = guest.sh("cat /etc/ssl/certs/ca-certificates.crt")
    configure(guest.shell, settings())
    whole = guest.sh(STORE)
    guest.sh(f"rm /etc/airlock/applied/trust; cd /etc/ssl/certs; cat >ca-certificates.crt; {undone}", stock)
    configure(guest.shell, settings())
    assert guest.sh(STORE) == whole
