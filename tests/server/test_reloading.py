from concurrent.futures import ThreadPoolExecutor

from benchmarks.serving import apply_load, lasting, learn_largest_group
from tests.server.parts import eventually, records
from twisard import OpenSetClassifier, load

WASHERS = records(washer=30)


def test_a_changed_file_is_picked_up_and_a_damaged_one_is_not(serve, path, model, caplog):
    client = serve()
    first = client.ok("/health")["model"]
    model.partial_fit(WASHERS, ["washer"] * 30).save(path)
    eventually(lambda: client.ok("/health")["model"] != first)
    answers, whole = client.answers(WASHERS), path.read_bytes()
    assert answers[0]["prediction"] == "washer"

    for damage in (
        lambda: path.write_bytes(whole[:-100]),
        lambda: path.write_bytes(whole[:-1] + b"?"),
        path.unlink,
    ):
        damage()
        client.service.file.refresh()
        assert client.answers(WASHERS) == answers and client.ok("/health")["stale"]
    assert "truncated" in caplog.text and client.metrics()["twisard_model_stale"] == 1
    path.write_bytes(whole)
    client.service.file.refresh()
    assert not client.ok("/health")["stale"]


def test_a_model_with_other_columns_brings_its_own_description(serve, path, known):
    client = serve(review=True)
    client.answers(WASHERS)
    OpenSetClassifier().fit(known[0].rename(columns={"width": "girth"}), known[1]).save(path)
    found = client.ok("/review/groups")
    assert (found["groups"], len(found["unfit"])) == ([], 30)
    assert "girth" in client.ok("/openapi.json")["components"]["schemas"]["Row"]["required"]


def test_sixteen_clients_lose_no_request_while_classes_are_learned(serve, path):
    client, rows = serve(review=True), records(bolt=50, nut=50, washer=40, spring=40)
    client.answers(rows)
    names, in_time = ["first", "second"], lasting(120)
    versions = {client.ok("/health")["model"].encode()}
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(apply_load, client.port, rows, lambda: bool(names) and in_time())
        try:
            eventually(lambda: client.service.traffic.n_rows > len(rows))
            while names:
                assert learn_largest_group(client, names[0])
                versions.add(client.ok("/health")["model"].encode())
                n_rows = client.metrics()["twisard_rows_total"]
                eventually(lambda least=n_rows + 500: client.service.traffic.n_rows > least)
                names.pop(0)
        finally:
            names.clear()
        seen = loading.result()
    assert seen.n_lost == 0 and len(versions) == 3 and seen.versions == versions
    assert client.metrics()["twisard_rows_total"] == len(rows) + len(seen.latencies)
    assert load(path).classes_.tolist() == ["bolt", "first", "nut", "second"]
