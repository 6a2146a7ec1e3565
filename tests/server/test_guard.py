import base64
import io
import json
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.server.parts import records
from twisard.server.protocol import RowCounter
from twisard.server.settings import Settings

BODY = {"rows": records(bolt=1)}
TOKEN = "a-token-for-the-tests"


def test_without_a_token_only_loopbacks_names_are_answered(serve):
    client = serve()
    for host in ("localhost:1234", "127.0.0.1", "[::1]:8000", "LOCALHOST"):
        assert client.send("/recognize", BODY, host=host).status == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:80", "[", ""):
        assert {client.send(path, host=host).status for path in ("/", "/health", "/metrics")} == {403}


def test_another_site_can_neither_read_nor_change(serve):
    client = serve(review=True)
    own = f"http://127.0.0.1:{client.port}"
    for headers in (
        {"origin": "http://site.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec_fetch_site": "cross-site"},
        {"sec_fetch_site": "same-site", "origin": own},
    ):
        for path, body in [("/recognize", BODY), ("/review/changes", {}), ("/review/groups", None)]:
            assert client.send(path, body, authorization="", **headers).status == 403
        assert client.send("/", **headers).status == 200  # A link to the page works: the page has no data.
    reply = client.send("/recognize", BODY, origin=own)
    assert reply.status == 200 and "access-control-allow-origin" not in reply.headers
    assert "default-src 'none'" in client.send("/").headers["content-security-policy"]


def test_with_a_token_all_data_needs_it(serve):
    client = serve(review=True, token=TOKEN)
    for path, body in [
        ("/recognize", BODY),
        ("/metrics", None),
        ("/openapi.json", None),
        ("/review/groups", None),
    ]:
        for wrong in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer \xe9"):
            assert client.send(path, body, authorization=wrong).status == 401
        assert client.send(path, body, authorization=f"Bearer {TOKEN}", host="models.example").status == 200
    assert {client.send(path).status for path in ("/health", "/", "/static/review.js")} == {200}


def test_the_page_has_a_token_of_its_own_and_answering_on_this_machine_needs_none(serve):
    client, other = serve(review=True), Settings(Path("model"), queue=Path("queue"))
    assert len(client.token) >= 32 and client.token != other.review_token
    feedback = BODY | {"labels": ["bolt"]}
    for path, body in [
        ("/review/groups", None),
        ("/review/changes", {}),
        ("/feedback", feedback),
        ("/x", None),
    ]:
        assert client.send(path, body, authorization="").status == 401
    assert client.send("/recognize", BODY).status == client.send("/metrics").status == 200
    assert serve().send("/feedback", feedback).status == 404


@pytest.mark.parametrize("header", ["forwarded", "via", "x_forwarded_for", "x_real_ip"])
def test_a_forwarded_request_needs_a_token(serve, header):
    assert "proxy" in serve().send("/recognize", BODY, **{header: "for=192.0.2.1"}).json["error"]
    client, forwarded = serve(review=True), {header: "for=192.0.2.1"}
    assert client.send("/recognize", BODY, **forwarded).status == 401
    assert client.send("/recognize", BODY, authorization=f"Bearer {client.token}", **forwarded).status == 200
    assert client.send("/health", **forwarded).status == 200


def test_named_sites_may_call_recognize_and_nothing_else(serve, path):
    client = serve(review=True, token=TOKEN, allowed_sites=(site := "https://shop.example",))
    signed, from_there = (
        {"authorization": f"Bearer {TOKEN}"},
        {"origin": site, "sec_fetch_site": "cross-site"},
    )
    asking = {
        "access_control_request_method": "POST",
        "access_control_request_headers": "authorization,content-type",
    }
    for reply, status in [
        (client.send("/recognize", method="OPTIONS", **asking, **from_there), 200),
        (client.send("/recognize", BODY, **signed, **from_there), 200),
        (client.send("/recognize", BODY, **from_there), 401),
    ]:
        assert (reply.status, reply.headers["access-control-allow-origin"]) == (status, site)
    for reply in (
        client.send("/review/groups", **signed, **from_there),
        client.send("/recognize", BODY, **signed, **from_there | {"origin": "https://other.example"}),
    ):
        assert reply.status == 403 and "access-control-allow-origin" not in reply.headers
    for wrong in ("*", "shop.example", "https://shop.example/page"):
        with pytest.raises(ValueError, match="a scheme and a host"):
            Settings(path, allowed_sites=(wrong,))


def test_answers_never_quote_an_example(serve, text_model):
    [answer] = serve(text_model, review=True).answers(["my parcel has not come"], "?explain=1")
    assert answer["reasons"][0]["words"] and "examples" not in answer["reasons"][0]["text"]


def test_another_address_needs_a_token_that_is_worth_having(path):
    for host in ("0.0.0.0", "::", "", "models.example"):
        with pytest.raises(ValueError, match="needs a token"):
            Settings(path, host)
    for token in ("", "short", "sixteen and more with spaces"):
        with pytest.raises(ValueError, match="at least 16"):
            Settings(path, token=token)
    assert TOKEN not in repr(Settings(path, "0.0.0.0", token=TOKEN))


def unfinished(client, headers, start):
    """The reply to a request whose body never ends."""
    with socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection:
        connection.sendall(
            f"POST /recognize HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode() + start
        )
        reply = b""
        while not reply.endswith(b"}"):
            reply += connection.recv(4096)
        return reply.decode()


def test_limits_hold_before_the_body_is_read_whole(serve):
    client, as_json = serve(max_rows=10, max_megabytes=1), "Content-Type: application/json\r\n"
    chunk = b"%x\r\n%s\r\n" % (100_000, b" " * 100_000)
    photo = b'--e\r\nContent-Disposition: form-data; name="p"; filename="p"\r\n\r\n1\r\n'
    for headers, start, words in [
        (as_json + "Content-Length: 1000001", b"", "limit of 1 MB"),
        (as_json + "Transfer-Encoding: chunked", chunk * 11, "limit of 1 MB"),
        (
            as_json + "Content-Length: 900000",
            json.dumps({"rows": BODY["rows"] * 11}).encode()[:-9],
            "over 10 rows",
        ),
        (as_json + "Content-Length: 900000", b'{"rows": [[' + b"[]," * 3000, "over 5,040 values"),
        (as_json + "Content-Length: 900000", b'{"rows": [{"a": [' + b"0," * 6000, "over 5,040 values"),
        (
            "Content-Type: multipart/form-data; boundary=e\r\nContent-Length: 900000",
            photo * 11,
            "over 10 rows",
        ),
    ]:
        reply = unfinished(client, headers, start)
        assert reply.startswith("HTTP/1.1 413") and words in reply
    assert client.send("/recognize", {"rows": BODY["rows"] * 5000}).status == 413
    assert len(client.answers(BODY["rows"] * 10)) == 10


def test_photos_are_refused_by_their_pixels_before_they_are_decoded(serve, photo_model, draw):
    def blank(side):
        Image.new("1", (side, side)).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    client = serve(photo_model)
    reply = client.upload({"fine.png": draw("dots"), "huge.png": blank(8900)})
    assert (reply.status, reply.json["row"]) == (413, 1) and "79.2 megapixels" in reply.json["error"]
    assert "in all" in client.upload(dict.fromkeys(map(str, range(11)), blank(7000))).json["error"]
    assert client.predictions(
        ["data:image/png;base64," + base64.b64encode(photo := draw("dots")).decode()]
    ) == [each["prediction"] for each in client.upload({"a.png": photo}).json["answers"]]


TEXTS = st.text('a,"\\[]{}\n\xe9', max_size=6)
ROWS = st.lists(TEXTS | st.lists(TEXTS | st.integers()) | st.dictionaries(TEXTS, TEXTS), min_size=1)


@given(ROWS, st.integers(1, 9))
def test_rows_are_counted_wherever_the_body_is_cut(rows, step):
    body, counter = json.dumps({"rows": rows}).encode(), RowCounter()
    for start in range(0, len(body), step):
        counter.feed(body[start : start + step])
    assert counter.n_rows == len(rows)


def broken(bound):
    """Fails with an error that quotes its rows."""
    raise KeyError(bound.rows.category_names())


def test_no_row_is_stored_or_logged_even_by_a_failure(serve, path, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    client, secret = serve(), "a private word"
    rows = [BODY["rows"][0] | {"finish": secret}]
    assert client.predictions(rows) == ["unknown"]
    assert client.send("/recognize", {"rows": [rows[0] | {"width": secret}]}).status == 422
    monkeypatch.setattr(client.service.file.served.model, "decide", broken)
    reply = client.send("/recognize", {"rows": rows})
    assert reply.status == 500 and secret not in reply.text + client.send("/metrics").text
    assert "failed with KeyError" in caplog.text and secret not in caplog.text
    assert sorted(file.name for file in path.parent.iterdir()) == ["parts.twisard", "parts.twisard.state"]


def test_a_failure_of_the_review_page_logs_no_row_either(serve, caplog, monkeypatch):
    client, secret = serve(review=True), "a private word"
    client.answers([BODY["rows"][0] | {"finish": secret}])
    monkeypatch.setattr(client.service.file.served.model, "decide", broken)
    assert client.send("/review/groups").status == 500
    serve()  # Stops that server, so that all its logging is done.
    assert "failed with KeyError" in caplog.text and secret not in caplog.text
