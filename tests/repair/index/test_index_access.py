"""Credentials, redirects, proxies and certificates."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time

import pytest
from kit.environment import write_wheel
from kit.index import index_of, serve


@pytest.fixture
def folder(tmp_path):
    return write_wheel(tmp_path / "wheels", "lib", "1.0", {"lib.py": "x = 1"}).parent


def reads(index):
    (release,) = index.releases("lib")
    return index.open(release).has_name("lib", "x")


def refusal(index):
    """Why the index gives nothing."""
    assert (index.releases("lib"), index.has_project("lib")) == ([], None)
    (why,) = index.limits()
    return why


def test_a_login_in_the_url_opens_the_files_and_is_kept_out_of_results(folder):
    with serve(folder, auth=("me@lab", "p/secret")) as url:
        index = index_of(url.replace("//", "//me%40lab:p%2Fsecret@"))
        assert reads(index)
    assert "secret" not in repr((index.releases("lib"), index.settings))


def test_netrc_has_the_password_for_a_user_in_the_url(folder):
    with serve(folder, auth=("me", "secret")) as url:
        assert reads(index_of(url.replace("//", "//me@"), logins={"127.0.0.1": ("me", "secret")}))


def test_a_login_goes_to_no_other_server(folder):
    log = []
    with serve(folder, log=log) as files, serve(folder, auth=("me", "secret"), files_at=files) as url:
        assert reads(index_of(url.replace("//", "//me:secret@")))
    assert [headers.get("Authorization") for _, headers in log] == [None]


def test_pages_and_files_follow_a_redirect_to_another_host_without_the_login(folder):
    log = []
    with serve(folder, log=log) as other:
        other = other.replace("127.0.0.1", "localhost").removesuffix("/simple")
        for path in ("/simple/lib/", "/files/lib-1.0-py3-none-any.whl"):
            with serve(folder, auth=("me", "secret"), answers={path: (302, {"Location": other + path}, b"")}) as url:
                assert reads(index_of(url.replace("//", "//me:secret@")))
                assert reads(index_of(url, logins={"127.0.0.1": ("me", "secret")}))
    assert {headers.get("Authorization") for _, headers in log} == {None}
    assert log[-1][1]["Range"].startswith("bytes=")


def test_a_redirect_leads_to_no_local_file(folder):
    with serve(folder, answers={"/simple/lib/": (302, {"Location": folder.as_uri()}, b"")}) as url:
        assert "redirects to an invalid address" in refusal(index_of(url))


def test_a_busy_index_is_given_the_time_that_it_asks_for(folder, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    answers = {"/simple/lib/": [(429, {"Retry-After": 7}, b"")] * 2}
    with serve(folder, answers=answers) as url:
        assert reads(index_of(url))
        answers["/simple/lib/"] = (429, {"Retry-After": 3600}, b"")
        assert refusal(index_of(url)).endswith("HTTP status 429, and asks to wait 3600 seconds")
    assert waits == [7, 7]


def test_an_index_that_wants_a_login_says_so(folder):
    with serve(folder, auth=("from", "keyring")) as private:
        assert "wants a login" in refusal(index_of(private))


def test_403_means_no_such_project_only_on_pytorchs_index(folder, monkeypatch):
    with serve(folder, answers={"/simple/lib/": (403, {}, b"")}) as url:
        assert refusal(index_of(url)).endswith("refused access (HTTP status 403), when asked for lib")
        monkeypatch.setattr("torchdoctor.repair.index.sources._S3_HOSTS", [url.split("/")[2]])
        index = index_of(url)
        assert (index.has_project("lib"), index.limits()) == (False, [])


@pytest.mark.parametrize("url", ["http://me:se/cret@127.0.0.1:x/simple", "ftp://me:secret@/simple"])
def test_a_malformed_address_is_not_quoted(url):
    why = refusal(index_of(url))
    assert "not valid" in why
    assert "cret" not in why


def test_an_offline_installer_asks_nobody(folder):
    log = []
    with serve(folder, log=log) as url:
        assert "offline" in refusal(index_of(url, offline=True))
    assert log == []


def test_a_broken_urllib3_costs_only_the_hints(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "torchdoctor.repair.index.transport", raising=False)
    monkeypatch.setitem(sys.modules, "urllib3", None)
    with serve(folder) as url:
        assert "urllib3 fails to import" in refusal(index_of(url))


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
    with serve(folder) as url:
        assert "only an HTTP proxy" in refusal(index_of(url, proxies={"all": url.replace("http", "socks5")}))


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


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_certificates_are_checked_as_configured(folder, certificate, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    path, context = certificate
    answers = {}
    with serve(folder, tls=context, answers=answers) as url:
        other_name = url.replace("127.0.0.1", "localhost")
        assert "certificate is not trusted" in refusal(index_of(url))
        assert "it is for another host" in refusal(index_of(other_name, certificates=(path,)))
        assert "gone.pem cannot be loaded" in refusal(index_of(url, certificates=("gone.pem",)))
        assert reads(index_of(url, certificates=(path,)))
        assert reads(index_of(url, trusted_hosts=("127.0.0.1",)))
        answers["/simple/lib/"] = [(302, {"Location": f"{other_name}/lib/"}, b"")]
        assert "certificate is not trusted" in refusal(index_of(url, trusted_hosts=("127.0.0.1",)))
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(path)
        assert "cannot reach" in refusal(index_of(url, certificates=(path,)))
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
