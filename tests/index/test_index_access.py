"""Credentials, redirects, proxies and certificates."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest
from kit.environment import write_wheel
from kit.index import index_of, serve

from torchdoctor.index import IndexUnreachable


@pytest.fixture
def folder(tmp_path):
    return write_wheel(tmp_path / "wheels", "lib", "1.0", {"lib.py": "x = 1"}).parent


def reads(index):
    (release,) = index.releases("lib")
    return index.open(release).has_name("lib", "x")


def test_a_login_in_the_url_opens_the_files_and_is_kept_out_of_results(folder):
    with serve(folder, auth=("me@lab", "p/secret")) as url:
        index = index_of(url.replace("//", "//me%40lab:p%2Fsecret@"))
        assert reads(index)
    assert "secret" not in repr((index.releases("lib"), index.settings))


def test_a_login_goes_to_no_other_server(folder):
    log = []
    with serve(folder, log=log) as files, serve(folder, auth=("me", "secret"), files_at=files) as url:
        assert reads(index_of(url.replace("//", "//me:secret@")))
    assert [headers.get("Authorization") for _, headers in log] == [None]


def test_a_redirect_is_followed_only_to_a_known_host_and_without_the_login(folder):
    log = []
    with serve(folder, log=log) as other:
        answers = {
            "/simple/lib/": (302, {"Location": f"{other}/lib/"}, b""),
            "/simple/far/": (302, {"Location": f"{other.replace('127.0.0.1', 'localhost')}/far/"}, b""),
        }
        with serve(folder, answers=answers) as url:
            index = index_of(url.replace("//", "//me:secret@"))
            assert reads(index)
            with pytest.raises(IndexUnreachable, match="redirects to localhost"):
                index.releases("far")
    assert [headers.get("Authorization") for _, headers in log] == [None, None]


@pytest.mark.parametrize("url", ["http://me:se/cret@127.0.0.1:x/simple", "ftp://me:secret@/simple"])
def test_a_malformed_address_is_not_quoted(url):
    with pytest.raises(IndexUnreachable, match="not valid") as caught:
        index_of(url).releases("lib")
    assert "cret" not in str(caught.value)


def test_an_offline_installer_asks_nobody(folder):
    log = []
    with serve(folder, log=log) as url, pytest.raises(IndexUnreachable, match="offline"):
        index_of(url, offline=True).releases("lib")
    assert log == []


@pytest.mark.parametrize("exempt", ["", "example.org", "127.0.0.1", "example.org, 127.0.0.0/8", "*"])
def test_a_proxy_is_used_unless_the_host_is_exempt(folder, exempt):
    direct, proxied = [], []
    with serve(folder, log=direct) as url, serve(folder, log=proxied) as proxy:
        proxy = proxy.replace("http://", "me:pw@").removesuffix("/simple")
        assert reads(index_of(url, proxies={"http": proxy, "no": exempt}))
    if exempt in ("", "example.org"):
        assert (direct, proxied[0][0]) == ([], f"{url}/lib/")
        assert proxied[0][1]["Proxy-Authorization"] == "Basic bWU6cHc="
    else:
        assert proxied == []


def test_a_proxy_that_cannot_be_used_is_not_bypassed(folder):
    with serve(folder) as url, pytest.raises(IndexUnreachable, match="only an http:// proxy"):
        index_of(url, proxies={"all": url.replace("http", "socks5")}).releases("lib")


@pytest.fixture
def certificate(tmp_path):
    """One file with a self-signed certificate and its key, and the context of a server that uses it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, public, both = tmp_path / "key.pem", tmp_path / "public.pem", tmp_path / "both.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([*command, "-keyout", key, "-out", public], check=True, capture_output=True)
    both.write_text(key.read_text() + public.read_text())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(both)
    return str(both), context


def test_certificates_are_checked_as_configured(folder, certificate):
    path, context = certificate
    with serve(folder, tls=context) as url:
        with pytest.raises(IndexUnreachable, match="certificate is not trusted"):
            reads(index_of(url))
        with pytest.raises(IndexUnreachable, match=r"gone\.pem cannot be loaded"):
            reads(index_of(url, certificates=("gone.pem",)))
        assert reads(index_of(url, certificates=(path,)))
        assert reads(index_of(url, trusted_hosts=("127.0.0.1",)))
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(path)
        with pytest.raises(IndexUnreachable):
            reads(index_of(url, certificates=(path,)))
        assert reads(index_of(url, certificates=(path,), client_certificate=path))


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        request = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.requests.append(request)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", int(request.split()[1].split(b":")[1]))) as far:
            peers = {far: self.request, self.request: far}
            while True:
                ready = select.select(list(peers), [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                peers[ready].sendall(data)


def test_https_goes_through_one_tunnel_that_never_sees_the_login(folder, certificate):
    path, context = certificate
    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy, serve(folder, tls=context, auth=("a", "b")) as url:
        proxy.requests = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        proxies = {"https": f"http://127.0.0.1:{proxy.server_address[1]}"}
        index = index_of(url.replace("//", "//a:b@"), certificates=(path,), proxies=proxies)
        assert reads(index)
        index.close()
    (request,) = proxy.requests
    assert request.startswith(b"CONNECT 127.0.0.1:")
    assert b"Authorization" not in request
