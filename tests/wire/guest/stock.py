"""Roots that hold what the image server's Fedora, Alpine and Ubuntu hold, and the mirrors that they ask.

The files follow images/*.yaml of lxc/lxc-ci and the distributions' own packages, but nothing is signed. dnf, apt and
BusyBox are this machine's. apk and update-ca-trust are scripts, and no init system runs.
"""

import hashlib
import platform
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler

from airlock.certificates import Issuer, new_authority
from tests.wire.guest.helpers import Chroot, busybox_root, copy_program

PUBLIC = new_authority("the internet")
GATE = "127.0.0.80"
ARCH = platform.machine()
MIRRORS = ("dl.fedoraproject.org", "dl-cdn.alpinelinux.org", "archive.ubuntu.com", "security.ubuntu.com", "site.test")
REDIRECTING = "redirecting.test"  # to site.test
_NAMES = (*MIRRORS, REDIRECTING, "mirrors.fedoraproject.org")

_BOOTED = {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\n",
    "/etc/group": "root:x:0:\n",
    "/etc/shadow": "root:*:::::::\n",
    "/etc/hosts": f"127.0.0.1 localhost\n{GATE} {' '.join(_NAMES)}\n",
    "/proc/net/route": "eth0 00000000\n",
    "/proc/sys/kernel/hostname": "stock\n",
    "/proc/sys/net/ipv4/conf/all/route_localnet": "0\n",
}
_RESOLVED = {
    "/run/systemd/resolve/stub-resolv.conf": "nameserver 127.0.0.53\nsearch .\n",
    "/run/systemd/resolve/resolv.conf": f"nameserver {GATE}\n",
}
_APK = r"""#!/bin/sh
# info --quiet --installed NAME..., or add --quiet --no-cache --wait SECONDS NAME...
[ "$1" = add ] || { shift 3; cd /opt && exec ls "$@" 2>/dev/null; }
shift 5
for repository in $(cat /etc/apk/repositories); do
    /lib/fetch -fsSL -o /tmp/index "$repository/$(uname -m)/APKINDEX.tar.gz" || exit
done
for name; do grep -qxF "$name" /tmp/index && touch "/opt/$name" || exit; done
"""
_UPDATE_CA_TRUST = """#!/bin/sh
cd /etc/pki/ca-trust && find /usr/share/pki source/anchors -name '*.crt' -exec cat {} + >extracted/pem/tls-ca-bundle.pem
"""


def _repository(name, folder, enabled):
    commented = f"#baseurl=http://download.example/pub/fedora/linux/{folder}\n" if folder else ""
    metalink = f"https://mirrors.fedoraproject.org/metalink?repo={name}-$releasever&arch=$basearch"
    return f"[{name}]\nname={name}\n{commented}metalink={metalink}\nenabled={enabled}\ncountme=1\ngpgcheck=0\n\n"


def _fedora(release, folder):
    repositories = {
        "fedora": _repository("fedora", "releases/$releasever/Everything/$basearch/os/", 1)
        + _repository("fedora-source", "releases/$releasever/Everything/source/tree/", 0),
        "fedora-updates": _repository("updates", "updates/$releasever/Everything/$basearch/", 1),
        "fedora-updates-testing": _repository("testing", "updates/testing/$releasever/Everything/$basearch/", 0),
        "fedora-cisco-openh264": _repository("fedora-cisco-openh264", "", 1),
    }
    bundle = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"  # since Fedora 44 the only one
    return {
        **{f"{folder}/{name}.repo": text for name, text in repositories.items()},
        "/etc/dnf/dnf.conf": f"[main]\ntimeout=60\nfastestmirror=True\nplugins=0\nsslcacert={bundle}\n",
        "/etc/dnf/vars/releasever": release,
        bundle: PUBLIC.certificate,
        "/usr/share/pki/public.crt": PUBLIC.certificate,
        "/usr/bin/update-ca-trust": _UPDATE_CA_TRUST,
        **_RESOLVED,
    }


_UBUNTU_SUITES = {"noble": "archive", "noble-updates": "archive", "noble-security": "security"}
_UBUNTU_COMPONENTS = "main restricted universe multiverse"
_UBUNTU = {
    "/etc/apt/sources.list": "".join(
        f"deb http://{host}.ubuntu.com/ubuntu {suite} {_UBUNTU_COMPONENTS}\n" for suite, host in _UBUNTU_SUITES.items()
    ),
    "/etc/apt/apt.conf.d/unsigned": "Acquire::AllowInsecureRepositories 1; APT::Get::AllowUnauthenticated 1;\n",
    "/etc/passwd": _BOOTED["/etc/passwd"] + "ubuntu:x:1000:1000::/home/ubuntu:/bin/bash\n",
    "/etc/group": "root:x:0:\nsudo:x:27:ubuntu\nubuntu:x:1000:\n",
    "/etc/debian_version": "trixie/sid\n",
    "/etc/ca-certificates.conf": "",
    "/etc/ssl/certs/ca-certificates.crt": PUBLIC.certificate,
    "/usr/local/share/ca-certificates/public.crt": PUBLIC.certificate,
    "/var/lib/dpkg/status": "",
    **_RESOLVED,
}
_ALPINE = {
    "/etc/alpine-release": "3.24.0\n",
    "/etc/apk/repositories": "".join(
        f"https://dl-cdn.alpinelinux.org/alpine/v3.24/{part}\n" for part in ("main", "community")
    ),
    "/etc/network/interfaces": "auto eth0\niface eth0 inet dhcp\n",
    "/etc/resolv.conf": f"nameserver {GATE}\n",
    "/etc/ssl/certs/ca-certificates.crt": PUBLIC.certificate,  # and no update-ca-certificates
    "/sbin/apk": _APK,
}
IMAGES = {
    "images:fedora/44": _fedora("44", "/etc/yum.repos.d"),
    "images:fedora/45": _fedora("45", "/usr/share/dnf5/repos.d"),
    "images:alpine/3.24": _ALPINE,
    "images:ubuntu/24.04": _UBUNTU,
}
_LACKS = {
    "fedora": "bin/apt-get bin/dpkg bin/perl bin/openssl sbin/update-ca-certificates",
    "ubuntu": "bin/dnf bin/rpm",
}


def boot(image, root):
    system = image.removeprefix("images:").partition("/")[0]
    guest = busybox_root(root) if system == "alpine" else _gnu_root(root, _LACKS[system])
    for path, text in (_BOOTED | IMAGES[image]).items():
        (file := guest.folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
    guest.sh("mkdir -p /opt /tmp /var/log /var/tmp")
    if system == "alpine":  # like apk, and unlike BusyBox's wget, it checks certificates
        copy_program("/usr/bin/curl", root, "/lib/fetch")
    if system == "ubuntu":
        guest.sh("mkdir -p /etc/apt/preferences.d /var/lib/dpkg/info /var/lib/dpkg/updates /var/log/apt /var/cache/apt")
    return guest


def _gnu_root(root, lacking):
    """This machine's programs, and none of its settings."""
    root.mkdir()
    steps = (
        "mount -t tmpfs tmpfs . && cd $PWD && mkdir dev etc root usr .upper .work && cp -a /etc/alternatives etc",
        "mount -t overlay overlay -o lowerdir=/usr,upperdir=.upper,workdir=.work usr && mount -t tmpfs tmpfs usr/local",
        "ln -s usr/bin usr/sbin usr/lib usr/lib64 . && ln -s ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf",
        f"(cd usr && rm -f bin/git bin/git-lfs bin/node bin/npm {lacking})",
    )
    return Chroot(root, " && ".join(steps))


def fill_mirror(mirror, work, packages):
    """For each manager, `packages` has lists of names. The first of each leaves /opt/NAME, and provides the rest."""
    _fill_rpms(mirror, work, packages["dnf"])
    _fill_debs(mirror / "ubuntu", work, packages["apt"])
    for part in ("main", "community"):
        (folder := mirror / f"alpine/v3.24/{part}/{ARCH}").mkdir(parents=True)
        (folder / "APKINDEX.tar.gz").write_text("".join(f"{name}\n" for names in packages["apk"] for name in names))


def _fill_rpms(mirror, work, packages):
    spec = "Name: source\nVersion: 1\nRelease: 1\nSummary: -\nLicense: none\nBuildArch: noarch\n%description\n"
    spec += "%install\nmkdir %{buildroot}/opt\n" + "".join(f"touch %{{buildroot}}/opt/{each[0]}\n" for each in packages)
    for name, *others in packages:
        provides = "".join(f"Provides: {other}\n" for other in others)
        spec += f"%package -n {name}\nSummary: -\n{provides}%description -n {name}\n%files -n {name}\n/opt/{name}\n"
    (work / "spec").write_text(spec)
    macros = (f"_topdir {work}", f"_dbpath {work}/db", f"_rpmdir {work}/rpms", "__os_install_post %nil")
    subprocess.run(["rpmbuild", "--quiet", "-bb", *(f"--define={each}" for each in macros), work / "spec"], check=True)
    subprocess.run(["createrepo_c", "--quiet", "--no-database", work / "rpms"], check=True)
    for release in (44, 45):
        for folder in (f"releases/{release}/Everything/{ARCH}/os", f"updates/{release}/Everything/{ARCH}"):
            (link := mirror / "pub/fedora/linux" / folder).parent.mkdir(parents=True)
            link.symlink_to(work / "rpms")


def _fill_debs(archive, work, packages):
    archive.mkdir(parents=True)
    index, arch = "", subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    for name, *others in packages:
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
        control += f"Provides: {', '.join(others)}\n" if others else ""
        for path, text in (("DEBIAN/control", control), (f"opt/{name}", "")):
            (work / name / path).parent.mkdir(parents=True)
            (work / name / path).write_text(text)
        subprocess.run(["dpkg-deb", "--build", work / name, archive / f"{name}.deb"], check=True, capture_output=True)
        deb = (archive / f"{name}.deb").read_bytes()
        index += f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    for suite in _UBUNTU_SUITES:
        release = f"Suite: {suite}\nDate: Thu, 25 Apr 2024 15:10:33 UTC\nArchitectures: {arch}\nSHA256:\n"
        for path in (f"{component}/binary-{arch}/Packages" for component in _UBUNTU_COMPONENTS.split()):
            (archive / "dists" / suite / path).parent.mkdir(parents=True)
            (archive / "dists" / suite / path).write_text(index)
            release += f" {hashlib.sha256(index.encode()).hexdigest()} {len(index)} {path}\n"
        (archive / "dists" / suite / "Release").write_text(release)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


@contextmanager
def gate(mirror, decide, authority_for):
    """Serves `mirror` under every name, for each request that `decide(host, port, scheme, method, target)` allows."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, request, *more):
            if (port := request.getsockname()[1]) == 443:
                request = context.wrap_socket(request, server_side=True)
            self.port, self.scheme = port, "https" if port == 443 else "http"
            with request:
                super().__init__(request, *more, directory=mirror)

        def do_GET(self):
            host = self.headers["Host"]
            if not decide(host, self.port, self.scheme, self.command, self.path):
                return self.send_error(403)
            if host != REDIRECTING:
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", f"{self.scheme}://site.test{self.path}")
            self.send_header("Content-Length", "0")
            return self.end_headers()

    def choose_certificate(connection, host, _):
        connection.context = Issuer(authority_for(host)).context(host, ("http/1.1",))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose_certificate
    with _Server((GATE, 80), Handler) as plain, _Server((GATE, 443), Handler) as secure:
        for server in (plain, secure):
            threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
        try:
            yield
        finally:
            plain.shutdown()
            secure.shutdown()
