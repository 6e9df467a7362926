"""What becomes of stored files: pruning, the spool, eviction, and deleting from two daemons."""

import hashlib
import itertools
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
import trustme
from botocore.config import Config

from labd.core.errors import ConflictError, InvalidError, NotFoundError
from labd.core.settings import S3
from labd.daemon import config
from labd.store import assets, backup_leases, fetching, snapshots, spool, upkeep, verifying
from labd.store import bucket as bucket_module
from labd.store.bucket import Bucket
from labd.store.bucket_change import check_bucket_change
from labd.store.copying import copy_rows
from labd.store.database import Database
from labd.store.files import Files, OutOfReachError
from labd.store.migrate import migrate
from labd.store.schema import metadata
from tests.cluster.objects import run_objects
from tests.lab import serve_bench, until


@pytest.fixture
def objects():
    with run_objects() as server:
        yield server


@pytest.fixture
def bucket(objects, database):
    with closing(Bucket(S3(**objects.settings), database)) as opened:
        yield opened


@pytest.fixture
def database(postgres):
    with closing(Database(postgres.new_database())) as opened:
        migrate(opened)
        yield opened


@pytest.fixture
def disk(tmp_path, database, bucket):
    """A rig's files, as its daemon finds them when it starts."""

    def start(rig="a", has_bucket=True):
        files = Files(tmp_path / rig, rig, has_bucket)
        files.fetch = partial(fetching.fetch, database, files, bucket if has_bucket else None)
        files.prepare()
        files.claim(database.id, bucket.place if has_bucket else None)
        return files

    return start


def keep(database, files, data):
    [sha256] = files.put([data])
    with database.writing() as db:
        return assets.add(db, "a file", sha256, len(data))


def flush(database, files, bucket):
    spool.settle(database, files, grace_s=0)
    spool.upload(database, files, bucket)


def on(files):
    return {path.read_bytes() for path in files.every()}


def test_a_file_whose_row_never_committed_is_pruned_after_a_crash_and_no_other(database, disk):
    files = disk(has_bucket=False)
    keep(database, files, b"recorded")
    files.put([b"recorded", b"orphan"])
    files = disk(has_bucket=False)
    assert spool.settle(database, files, grace_s=60) == 0
    assert (spool.settle(database, files, grace_s=0), on(files)) == (1, {b"recorded"})


def test_another_database_is_refused_a_folder_with_files_and_prunes_none_if_it_takes_over(database, disk):
    files = disk(has_bucket=False)
    files.claim("the usual database", None)
    files.put([b"named in the usual database"])
    with pytest.raises(ConflictError, match="belong to another database"):
        disk(has_bucket=False)
    files.claim(database.id, None, take_over=True)
    files = disk(has_bucket=False)
    assert (spool.settle(database, files, grace_s=0), len(on(files))) == (0, 1)


def test_two_databases_on_one_bucket_and_prefix_never_delete_each_others_files(
    tmp_path, database, disk, objects, bucket
):
    sha256 = keep(database, files := disk(), b"the same photo").sha256
    flush(database, files, bucket)
    with (
        closing(Database(f"sqlite:///{tmp_path}/other.db")) as other,
        closing(Bucket(S3(**objects.settings), other)) as theirs,
    ):
        migrate(other)
        (their_files := Files(tmp_path / "other", "other", has_bucket=True)).prepare()
        asset = keep(other, their_files, b"the same photo")
        flush(other, their_files, theirs)
        upkeep.delete_asset(other, their_files, asset.id)
        assert spool.discard(other, their_files, theirs)
        assert theirs.size(sha256) is None
    assert disk("b").read(sha256) == b"the same photo"


def test_the_spool_outlives_an_outage_and_a_crash_and_is_never_evicted(database, disk, objects, bucket):
    files, objects.down = disk(), True
    asset = keep(database, files, b"frame")
    with pytest.raises(OutOfReachError, match=r'"frames" .*ServiceUnavailable'):
        flush(database, files, bucket)
    files, objects.down = disk(), False
    spool.evict(files, bucket, 0)
    assert on(files) == {b"frame"}
    flush(database, files, bucket)
    spool.evict(files, bucket, 0)
    assert (on(files), list(objects.objects.values())) == (set(), [b"frame"])
    objects.down = True
    with pytest.raises(OutOfReachError):
        files.read(asset.sha256)
    objects.down = False
    assert files.read(asset.sha256) == b"frame"


def test_files_from_before_the_bucket_was_set_are_uploaded(database, disk, objects, bucket):
    keep(database, files := disk(has_bucket=False), b"old")
    spool.settle(database, files, grace_s=0)
    flush(database, disk(), bucket)
    assert list(objects.objects.values()) == [b"old"]


def test_eviction_keeps_to_its_bound_and_spares_what_is_being_read_or_is_the_last_copy(database, disk, objects, bucket):
    files = disk()
    read, last, *_ = (keep(database, files, bytes([number]) * 100).sha256 for number in range(10))
    flush(database, files, bucket)
    del objects.objects[f"/{database.id}/{last[:2]}/{last}"]
    spool.evict(files, bucket, 1000)
    assert len(on(files)) == 10
    with files.pinned([read]):
        spool.evict(files, bucket, 0)
    assert {path.name for path in files.every()} == {read, last}
    flush(database, files, bucket)
    assert len(objects.objects) == 10


def test_without_a_bucket_only_copies_of_another_rigs_files_are_evicted(database, disk):
    files = disk(has_bucket=False)
    for data in (b"theirs", b"theirs, and then ours too"):
        assert files.put_copy(hashlib.sha256(data).hexdigest(), [data])
    for data in (b"ours", b"theirs, and then ours too"):
        keep(database, files, data)
    spool.evict(files, None, 0)
    assert on(files) == {b"ours", b"theirs, and then ours too"}


def test_a_spoilt_object_is_never_used_and_verify_mends_it_from_this_disk(database, disk, objects, bucket):
    sha256 = keep(database, first := disk("a"), b"frame").sha256
    flush(database, first, bucket)
    objects.objects[f"/{database.id}/{sha256[:2]}/{sha256}"] = b"flame"
    with pytest.raises(NotFoundError):
        disk("b").read(sha256)
    assert verifying.verify(database, first, bucket, None).corrupt == [sha256]
    flush(database, first, bucket)
    assert disk("b").read(sha256) == b"frame"


def test_a_file_that_one_daemon_stores_while_another_is_deleting_it_survives(database, disk, objects, bucket):
    deleter, storer = disk("a"), disk("b")
    asset = keep(database, deleter, b"shared")
    flush(database, deleter, bucket)
    upkeep.delete_asset(database, deleter, asset.id)
    decided, stored = threading.Event(), threading.Event()
    # The deletion has been decided, and is held up on its way for longer than an upload takes.
    objects.before = lambda method: method == "DELETE" and (decided.set(), stored.wait(1))
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(spool.discard, database, deleter, bucket)
        assert decided.wait(30)
        keep(database, storer, b"shared")
        flush(database, storer, bucket)
        stored.set()
        assert deleting.result()
    assert list(objects.objects.values()) == [b"shared"]


def test_a_deletion_waits_for_the_bucket_and_spares_a_file_that_is_in_use_again(database, disk, objects, bucket):
    files = disk()
    doomed = [keep(database, files, data) for data in (b"gone", b"back")]
    flush(database, files, bucket)
    for asset in doomed:
        upkeep.delete_asset(database, files, asset.id)
    objects.down = True
    with pytest.raises(OutOfReachError):
        spool.discard(database, files, bucket)
    objects.down = False
    keep(database, disk("b"), b"back")
    while spool.discard(database, files, bucket):
        pass
    assert list(objects.objects.values()) == [b"back"]


def test_a_backup_defers_deletion_from_the_bucket_and_from_every_disk(database, disk, objects, bucket):
    files = disk()
    asset = keep(database, files, b"frame")
    flush(database, files, bucket)
    with database.writing() as db:
        backup_leases.renew_lease(db, "key")
    upkeep.delete_asset(database, files, asset.id)
    assert not spool.discard(database, files, bucket)
    assert (on(files), objects.hashes()) == ({b"frame"}, {asset.sha256})
    with database.writing() as db:
        backup_leases.release_lease(db, "key")
    assert spool.discard(database, files, bucket)
    assert (on(files), objects.hashes()) == (set(), set())


def test_the_bucket_cannot_be_changed_or_removed_while_it_has_the_only_copy(database, disk, objects, bucket):
    files = disk()
    sha256 = keep(database, files, b"frame").sha256
    flush(database, files, bucket)
    check_bucket_change(database, files, None)
    spool.evict(files, bucket, 0)
    check_bucket_change(database, files, bucket)
    with closing(Bucket(S3(**objects.settings, prefix="new"), database)) as new_bucket:
        for changed_bucket in (None, new_bucket):
            with pytest.raises(ConflictError, match=f"1 files .* {objects.url}/frames/{database.id}, .*{sha256}"):
                check_bucket_change(database, files, changed_bucket)
        objects.objects |= {f"/new{key}": content for key, content in objects.objects.items()}
        check_bucket_change(database, files, new_bucket)
    (files.folder / "bucket").unlink()
    check_bucket_change(database, files, None)


def test_a_copy_of_the_database_deletes_no_object_until_it_replaces_the_original(
    tmp_path, database_url, postgres, objects
):
    with closing(Database(database_url)) as original:
        migrate(original)
        files = Files(tmp_path / "original", "a", has_bucket=True)
        files.prepare()
        asset = keep(original, files, b"frame")
        with closing(Bucket(S3(**objects.settings), original)) as bucket:
            flush(original, files, bucket)
        copy = Database(f"sqlite:///{tmp_path}/copy.db" if original.is_sqlite else postgres.new_database())
        migrate(copy)
        copy_rows(original, copy, metadata)
    with closing(Database(database_url)) as restarted, closing(Bucket(S3(**objects.settings), restarted)) as bucket:
        bucket.probe()

    copy_files = Files(tmp_path / "copy", "a", has_bucket=True)
    copy_files.prepare()
    with closing(copy), closing(Bucket(S3(**objects.settings), copy)) as bucket:
        upkeep.delete_asset(copy, copy_files, asset.id)
        with pytest.raises(OutOfReachError, match=f'is a copy .* delete the object "{copy.id}.owner"'):
            spool.discard(copy, copy_files, bucket)
        assert objects.hashes() == {asset.sha256}
        del objects.owners[f"/{copy.id}.owner"]
        assert spool.discard(copy, copy_files, bucket)
        assert objects.hashes() == set()


def test_a_transient_server_error_is_retried(database, disk, objects, bucket):
    failures = itertools.cycle([True, True, False])
    objects.should_fail = lambda method, key: next(failures)
    files = disk()
    sha256 = keep(database, files, b"frame").sha256
    flush(database, files, bucket)
    spool.evict(files, bucket, 0)
    assert on(files) == set()
    verification = verifying.verify(database, files, bucket, None)
    assert (verification.missing, verification.corrupt) == ([], [])
    assert files.read(sha256) == b"frame"


def test_a_request_that_times_out_is_tried_only_twice(database, objects, monkeypatch):
    monkeypatch.setattr(bucket_module, "_CONFIG", bucket_module._CONFIG.merge(Config(read_timeout=0.1)))
    may_answer = threading.Event()
    objects.before = lambda method: may_answer.wait(30)
    with closing(Bucket(S3(**objects.settings), database)) as bucket, pytest.raises(OutOfReachError, match="no answer"):
        bucket.size("ab")
    until(lambda: len(objects.seen) >= 2)
    may_answer.set()
    assert len(objects.seen) == 2


def test_a_certificate_from_a_private_authority_needs_ca_file(tmp_path, database):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    with run_objects(server_context) as server:
        with (
            closing(Bucket(S3(**server.settings), database)) as bucket,
            pytest.raises(OutOfReachError, match=r"s3\.ca_file"),
        ):
            bucket.probe()
        settings = S3.model_validate(server.settings | {"ca_file": "ca.pem"}, context={"folder": tmp_path})
        with closing(Bucket(settings, database)) as bucket:
            bucket.put("ab", tmp_path / "ca.pem")
        assert list(server.objects.values()) == [authority.cert_pem.bytes()]
        with pytest.raises(InvalidError, match=r"s3\.ca_file: .*absent\.pem"):
            Bucket(S3(**server.settings, ca_file=tmp_path / "absent.pem"), database)


def test_the_client_takes_no_address_and_no_key_from_the_environment(objects, database, monkeypatch, tmp_path):
    with run_objects() as decoy:
        for name in ("ENDPOINT_URL", "ENDPOINT_URL_S3", "EC2_METADATA_SERVICE_ENDPOINT"):
            monkeypatch.setenv(f"AWS_{name}", decoy.url)
        theirs = {"ACCESS_KEY_ID": "theirs", "SECRET_ACCESS_KEY": "x", "PROFILE": "absent", "DEFAULTS_MODE": "auto"}
        for name, value in theirs.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        with closing(Bucket(S3(**objects.settings), database)) as bucket:
            bucket.probe()
    assert (decoy.seen, "Credential=ours/" in objects.seen[0][2]) == ([], True)
    monkeypatch.delenv("LABD_S3_SECRET_KEY", raising=False)
    (path := tmp_path / "labd.toml").write_text('name = "a"\n[s3]\nbucket = "frames"')
    with pytest.raises(InvalidError, match=r"s3.endpoint: this is needed\ns3.access_key: .*\ns3.secret_key"):
        config.load(path)


def test_capture_goes_on_through_an_outage_and_a_backup_restores_into_a_bucket(
    tmp_path, objects, database, disk, bucket
):
    plan = {"sweep": {"level": [55, 70]}, "frames": 2, "cameras": "lifecam"}
    objects.down, s3 = True, {name: value for name, value in objects.settings.items() if name != "secret_key"}
    environment = {"LABD_S3_SECRET_KEY": "a-secret-key"}
    with serve_bench(tmp_path / "bench", environment, {"s3": s3, "copies_gb": 0}, speed=20) as served:
        frames = served.lab.frames(run=(run := served.finish(plan)))
        until(lambda: served.lab.rig().spooled >= 4 and not served.http.get("/healthz").json()["checks"]["bucket"])
        objects.down = False
        until(lambda: objects.hashes() >= set(frames.sha256) and not list(served.folder.glob("data/files/??/*")))
        assert served.http.get(f"/v1/frames/{frames.frame[0]}/image").headers["content-type"] == "image/jpeg"
        assert served.http.post("/v1/verify").json()["missing"] == []
        assert served.cli("backup", tmp_path / "backup").returncode == 0

        drawn = {"frame": int(frames.frame[0]), "objects": [{"class": "cup", "box": [125, 95, 230, 165]}]}
        served.lab.scenes.save("desk", {"cameras": {"lifecam": drawn}})
        until(lambda: not list(served.folder.glob("data/files/??/*")))
        objects.down = True
        assert "cannot be used" in served.reach(run.attach("desk"), "stalled").message
        objects.down = False
        served.finish(run).delete()
        until(lambda: objects.hashes() == {frames.sha256[0]})  # The scene's picture.
        assert "a-secret-key" not in served.log()
        served.stop()
        served.settings.write_text(served.settings.read_text().replace('bucket = "frames"', 'bucket = "other"'))
        assert "Set [s3] back" in served.cli("serve", "--config", served.settings, "--port", 0).stderr
    snapshots.restore(tmp_path / "backup", database, files := disk("new"), bucket)
    assert (objects.hashes() >= set(frames.sha256), on(files)) == (True, set())
