"""What object stores do differently, against a server on loopback."""

import threading

import numpy as np
import pytest
from click.testing import CliRunner
from moto.server import DomainDispatcherApplication

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.storage import locks, paths, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.staging import staged

X = np.arange(6.0).reshape(3, 2)


def test_a_live_writer_is_respected_and_a_dead_one_is_not(bucket, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.05)
    bucket.pipe("bucket/xy.csv.partial/lock", b"left by a killed job")
    with staged("s3://bucket/xy.csv", 1, kind="file") as stage:
        monkeypatch.setattr(locks, "_SILENT_BEATS", 2000)  # however late the next beat comes
        with (
            pytest.raises(sd.StoreError, match="Another job"),
            staged("s3://bucket/xy.csv", 1, kind="file"),
        ):
            pass
        bucket.pipe(stage.path, b"whole")
    assert bucket.cat("bucket/xy.csv") == b"whole"


def test_a_lease_outlasts_a_failed_request(monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.01)
    tries = threading.Semaphore(0)

    def fail(*arguments):
        tries.release()
        raise ConnectionResetError

    with locks.exclusive("memory://output.partial/lock", "output"):
        monkeypatch.setattr(paths, "write_bytes", fail)
        assert [tries.acquire(timeout=60) for _ in range(2)] == [True, True]


def test_a_removal_that_is_denied_is_an_error_and_no_old_rows_pass_for_new(bucket, monkeypatch):
    async def delete_nothing(*arguments, **options):  # s3fs drops each key's error
        return []

    sd.ingest(X, "s3://bucket/a.zarr")
    with monkeypatch.context() as patch:
        patch.setattr(type(bucket), "_bulk_delete", delete_nothing)
        with pytest.raises(PermissionError, match="cannot be removed"):
            sd.ingest(2 * X, "s3://bucket/a.zarr", overwrite=True)
    np.testing.assert_array_equal(sd.open_dataset("s3://bucket/a.zarr"), X)


def test_a_file_takes_one_request_to_write_and_one_to_read(bucket, monkeypatch):
    requests, serve = [], DomainDispatcherApplication.__call__

    def counting(server, request, respond):
        requests.append(request["REQUEST_METHOD"])
        return serve(server, request, respond)

    monkeypatch.setattr(DomainDispatcherApplication, "__call__", counting)
    stores.write_array("s3://bucket/x", X)
    np.testing.assert_array_equal(ChunkedArray("s3://bucket/x").read(0, 3), X)
    assert requests == ["PUT", "PUT", "GET", "GET"]


def test_folders_made_by_hand_and_names_that_look_like_patterns(bucket, tmp_path):
    np.save(tmp_path / "x.npy", X)
    bucket.put_file(str(tmp_path / "x.npy"), "bucket/in/part/x.npy")
    for folder in ("in/", "in/part/"):  # as S3's console makes them
        bucket.call_s3("put_object", Bucket="bucket", Key=folder)
    bucket.pipe("bucket/run 1.zarr.partial/lock", b"another job's")
    np.testing.assert_array_equal(sd.ingest("s3://bucket/in", "s3://bucket/run [1].zarr"), X)
    bucket.invalidate_cache()
    left = [name for name in bucket.find("bucket") if "partial" in name]
    assert left == ["bucket/run 1.zarr.partial/lock"]
    for name in bucket.find("bucket"):
        bucket.rm_file(name)


def test_missing_credentials_get_a_message(bucket, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            patch.delenv(f"AWS_{name}")
        for name in ("SHARED_CREDENTIALS_FILE", "CONFIG_FILE"):
            patch.setenv(f"AWS_{name}", str(tmp_path / "absent"))
        done = CliRunner().invoke(cli, ["ingest", "s3://bucket/x.npy", "-o", f"{tmp_path}/a.zarr"])
    bucket.clear_instance_cache()
    assert (done.exit_code, done.stderr[:35]) == (1, "Error: Unable to locate credentials")
