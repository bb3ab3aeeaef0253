"""Rows from SQLite, from a real PostgreSQL and from a real S3 server, all on loopback."""

import io
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pandas as pd
import pytest
import sqlalchemy

from regrow.errors import InputError
from regrow.tables import sources
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table
from tests.delivery.test_remote import store  # noqa: F401
from tests.plant import first_rows, rows

pytestmark = pytest.mark.xdist_group("sources")

ALL = "SELECT * FROM readings WHERE fault NOT LIKE '%: test;'"
PASSWORD = "s3cr@t/Pa:ss"


class Database:
    def __init__(self, url, own_url=None):
        self.url, self.engine = url, sqlalchemy.create_engine(own_url or url, poolclass=sqlalchemy.NullPool)

    def add(self, table):
        table.to_sql("readings", self.engine, index=False, if_exists="append")

    def run(self, statement):
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalar() if result.returns_rows else None


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/plant #1.db")


@pytest.fixture(scope="module")
def _postgres_port():
    programs = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    if not (initdb := shutil.which("initdb", path=programs)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "password").write_text(PASSWORD)
        if user:
            shutil.chown(home, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=home, user=user, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "--no-sync",
            "--no-locale",
            "-E",
            "UTF8",
            "-U",
            "ann",
            "-A",
            "password",
            "--pwfile=password",
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -F -c timezone=Europe/Berlin"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        yield port
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def postgres(_postgres_port, monkeypatch):
    monkeypatch.setenv("PLANT_PASSWORD", PASSWORD)
    own = sqlalchemy.URL.create("postgresql", "ann", PASSWORD, "127.0.0.1", _postgres_port, "postgres")
    database = Database(f"postgresql://ann:${{PLANT_PASSWORD}}@127.0.0.1:{_postgres_port}/postgres", own)
    database.run("DROP TABLE IF EXISTS readings")
    return database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def fetched(url, query=None):
    (copy,) = sources.files_at([url], query)
    return read_table(copy, ReadOptions(decimal=","))


def watch(plant, url, query=None):
    plant.edit("# url =", f"url = {json.dumps(url)}")
    if query:
        plant.edit("# query =", f"query = {json.dumps(query)}")


def contents(plant):
    return {path: path.read_bytes() for path in plant.model.rglob("*") if path.is_file()}


def counts(plant):
    return {state: count for state, count in plant.folder.catalog.rows.items() if count}


def test_a_query_trains_predicts_and_feeds_the_schedule(plant, postgres):
    postgres.add(first_rows(60))
    said = plant.train(postgres.url, "--query", ALL).text
    scores = json.loads(plant.run("evaluate", postgres.url, "--query", ALL, "--json").out)
    assert (scores["rows"], scores["accuracy"]) == (180, 1)
    answers = pd.read_csv(io.StringIO(plant.run("predict", postgres.url, "--query", ALL).out))
    assert answers["prediction"].tolist() == first_rows(60)["fault"].tolist()

    watch(plant, postgres.url, ALL)
    postgres.add(rows("cavitation", 40))
    said += plant.update().text
    assert counts(plant) == {"accepted": 220}
    assert [(each.source.name, each.rows) for each in plant.folder.catalog.batches] == [
        ("query", 180),
        ("query", 40),
    ]
    before = contents(plant)
    assert "Nothing new" in plant.update().text
    assert contents(plant) == before
    assert not any(b"s3cr" in each for each in [said.encode(), *before.values()])


def test_held_and_withdrawn_rows_do_not_come_back(trained, sqlite):
    watch(trained, sqlite.url, ALL)
    sqlite.add(rows("normal", 0))
    assert "Nothing new" in trained.update().text
    sqlite.add(rows("normal", 20, seed=1))
    trained.update()
    trained.run("withdraw", "2")
    sqlite.add(rows("gear", 30, seed=2, label="bearing"))
    trained.update(status=3)
    sqlite.add(rows("normal", 10, seed=3))
    trained.update()
    assert counts(trained) == {"accepted": 460, "withdrawn": 20, "held": 30}
    sqlite.run("DELETE FROM readings WHERE rowid <= 25")  # as from a query of recent rows
    trained.update()
    assert len(trained.folder.catalog.batches) == 4
    assert counts(trained) == {"accepted": 460, "withdrawn": 20, "held": 30}


def test_an_outage_fails_each_run_but_blocks_no_file(trained, sqlite):
    watch(trained, sqlite.url, ALL)
    trained.drop(rows("normal", 10, seed=1), "more.csv")
    assert "no such file" in trained.update(status=2).err
    before = contents(trained)
    assert "no such file" in trained.update(status=2).err
    assert contents(trained) == before
    assert counts(trained) == {"accepted": 460}
    assert not list(trained.home.glob("*.db"))


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM readings",
        "SELECT 1; DELETE FROM readings",
        "SELECT * INTO other FROM readings",
        "WITH one AS (SELECT 1) DELETE FROM readings RETURNING *",
        "WITH gone AS (DELETE FROM readings RETURNING *) SELECT * FROM gone",
    ],
)
def test_a_query_cannot_write(database, query):
    database.add(rows("normal", 3))
    with pytest.raises(InputError):
        fetched(database.url, query)
    assert database.run("SELECT count(*) FROM readings") == 3


def test_nor_can_a_function_that_it_calls(postgres):
    postgres.run("CREATE SEQUENCE tickets")  # which no rollback would undo
    with pytest.raises(InputError, match="read-only"):
        fetched(postgres.url, "SELECT nextval('tickets')")


def test_a_databases_types_arrive_as_a_files_would(postgres, monkeypatch):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")  # as importing pandera does
    query = """-- what's new
        SELECT 1.234::numeric(6, 3) AS load, 9007199254740993 AS id, true AS on, NULL::int AS gap,
        '007' AS code, '2024-01-31 11:00Z'::timestamptz AS at, interval '90 s' AS wait,
        '2024-01-31'::date AS day;"""
    assert fetched(postgres.url, query).fillna(-1).iloc[0].tolist() == [
        *(1.234, "9007199254740993", "True", -1, "007", "2024-01-31 12:00:00+01:00", 90, "2024-01-31")
    ]


def test_a_column_may_turn_to_words_far_down(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE readings (flow)")
        connection.executemany("INSERT INTO readings VALUES (?)", [[None]] * 20_000 + [[1.5], ["Bad Input"]])
    flow = fetched(f"sqlite:///{tmp_path}/a.db", "SELECT flow FROM readings")["flow"]
    assert flow.tolist()[-3:] == ["", "1.5", "Bad Input"]


def test_what_is_missing_is_named(postgres, monkeypatch):
    def message(url, query=ALL):
        with pytest.raises(InputError) as raised:
            fetched(url, query)
        assert "s3cr" not in str(raised.value) and "\n" not in str(raised.value)
        return str(raised.value)

    assert '"readings" does not exist' in message(postgres.url)
    assert "gives no rows" in message(postgres.url, "SELECT 1 WHERE false")
    assert "give a query" in message(postgres.url, None)
    assert "kind is unknown" in message("postgres://127.0.0.1/plant")
    assert "database's URL" in message("plant.db")
    assert "'NO_SUCH' is not set" in message("${NO_SUCH}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        elsewhere = f"postgresql://ann:s3cr@127.0.0.1:{closed.getsockname()[1]}/postgres"
        monkeypatch.setenv("PLANT_DATABASE", elsewhere)
        assert "refused" in message(elsewhere)
        assert "refused" in message("${PLANT_DATABASE}")
    monkeypatch.setenv("PLANT_PASSWORD", "s3cr-wrong")
    assert "authentication failed" in message(postgres.url)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "driver is not installed" in message(postgres.url)


def test_a_password_is_not_saved_as_a_setting(trained):
    before = contents(trained)
    result = trained.run("train", "--set", "source.url=postgresql://ann:s3cr et@127.0.0.1/plant", status=2)
    assert "environment variable" in result.err and "s3cr" not in result.text
    assert contents(trained) == before


def test_a_bucket_is_read_like_the_inbox(trained, store):  # noqa: F811
    def put(name, content):
        store.client.put_object(Bucket=store.bucket, Key=f"models/{name}", Body=content)

    put("a.csv", rows("normal", 10, seed=1).to_csv(index=False))
    put("b.csv", "s0,fault\n1,gear\n")
    put("notes.md", "Not a table.")
    watch(trained, store.url)
    assert f"{store.url}/b.csv has no column" in trained.update(status=2).err
    requests = []
    store.fails = lambda request: requests.append(request["PATH_INFO"])
    assert "Nothing new" in trained.update().text
    assert requests and not any(each.endswith(".csv") for each in requests)

    put("b.csv", rows("gear", 5, seed=1).to_parquet())
    trained.update()
    assert counts(trained) == {"accepted": 465}
    assert trained.predict(f"{store.url}/b*.csv")["prediction"].tolist() == ["gear"] * 5
    assert "holds 2 tables" in trained.run("predict", store.url, status=2).err
    assert f"{store.url}/c.csv: no such file" in trained.update(f"{store.url}/c.csv", status=2).err


def test_a_copy_is_private_and_does_not_stay(plant):
    (copy,) = sources.files_at([plant.save(rows("normal", 2)).as_uri()])
    folder = Path(os.fspath(copy)).parent
    assert folder.stat().st_mode & 0o077 == 0
    del copy
    assert not folder.exists()


def test_a_server_that_gives_no_sign_of_change_is_read_again_and_its_token_is_not_kept(trained, monkeypatch):
    class Export(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                rows("normal", count, seed=1).to_csv(index=False).encode() * (self.command == "GET")
            )

        do_HEAD = do_GET

    monkeypatch.setenv("SHARE", "t0psecret")
    with HTTPServer(("127.0.0.1", 0), Export) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        watch(trained, f"http://127.0.0.1:{server.server_port}/share/${{SHARE}}")
        for count in 10, 20:
            trained.update()
            assert counts(trained) == {"accepted": 450 + count}
        assert "Nothing new" in trained.update().text
        server.shutdown()
    assert not any(b"t0psecret" in content for content in trained.snapshot().values())


def test_listed_names_may_hold_a_hash_sign(plant):
    for number in 1, 2:
        plant.save(rows("normal", 2), f"pump#{number}.csv")
    assert [each.name for each in sources.files_at([plant.home.as_uri()])] == ["pump#1.csv", "pump#2.csv"]
