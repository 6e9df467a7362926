"""Files in S3-compatible storage, under the same names as on disk. Importing this needs the extra `s3`."""

import base64
import hashlib
import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import boto3
import botocore.session
import sqlalchemy as sa
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectTimeoutError, ReadTimeoutError, SSLError

from labd.core.errors import InvalidError
from labd.core.settings import S3
from labd.store.database import Database
from labd.store.files import OutOfReachError

CHUNK_BYTES = 2**20
OWNER_SUFFIX = ".owner"
MAX_ATTEMPTS_ON_TIMEOUT = 2
_IN_PARTS = TransferConfig(multipart_threshold=64 * 2**20, multipart_chunksize=64 * 2**20, use_threads=False)
_NOTHING_FROM_OUTSIDE = {
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
    "profile": (None, None, None, None),
}
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=20,
    retries={
        "mode": "standard",
        "total_max_attempts": 5,
    },  # The spool and the lanes retry longer outages.
    max_pool_connections=32,
    proxies={},
    defaults_mode="legacy",  # `auto` would ask the cloud's metadata service where it is.
    s3={"addressing_style": "path"},
    # Many servers other than Amazon's refuse the newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class Bucket:
    """It speaks to the one endpoint with the one key that the settings give, and looks for no other."""

    def __init__(self, settings: S3, database: Database) -> None:
        self._settings, self._database = settings, database
        if settings.ca_file:
            _check_ca_file(settings.ca_file)
        self._client = boto3.Session(botocore_session=botocore.session.Session(_NOTHING_FROM_OUTSIDE)).client(
            "s3",
            endpoint_url=settings.endpoint,
            region_name=settings.region,
            aws_access_key_id=settings.access_key,
            aws_secret_access_key=settings.secret_key.get_secret_value(),
            verify=str(settings.ca_file) if settings.ca_file else None,
            config=_CONFIG,
        )
        for operation in ("PutObject", "UploadPart"):
            self._client.meta.events.register(f"before-sign.s3.{operation}", _add_content_md5)
        self._client.meta.events.register("needs-retry.s3", _limit_timeout_retries)

    @property
    def place(self) -> str:
        return f"{self._settings.endpoint}/{self._settings.bucket}/{self._folder}"

    def probe(self) -> None:
        with self._reaching():
            self._client.list_objects_v2(Bucket=self._settings.bucket, Prefix=self._key("probe"), MaxKeys=1)
        self.check_owner()

    def check_owner(self) -> None:
        """Raise `OutOfReachError` if the objects belong to another copy of this database. The first caller owns them.

        A copy has the original's id, and so its objects, but does not know which of them the original still uses.
        """
        key = f"{self._folder}{OWNER_SUFFIX}"
        instance_id = _get_instance_id(self._database).encode()
        owner_id = b"".join(self._stream_object(key))
        if not owner_id:
            with self._reaching():
                self._client.put_object(Bucket=self._settings.bucket, Key=key, Body=instance_id)
        elif owner_id != instance_id:
            raise OutOfReachError(
                f"this database is a copy of the one that owns {self.place}, so it may only read from there. If the "
                f'original will never run again, delete the object "{key}"; '
                "otherwise make the copy with `labd backup` and `labd restore`"
            )

    def put(self, sha256: str, path: Path) -> None:
        with self._reaching():
            self._client.upload_file(str(path), self._settings.bucket, self._key(sha256), Config=_IN_PARTS)

    def size(self, sha256: str) -> int | None:
        with self._reaching(unless="404"):
            return int(self._client.head_object(Bucket=self._settings.bucket, Key=self._key(sha256))["ContentLength"])
        return None

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """None, if there is no such file."""
        return self._stream_object(self._key(sha256))

    def _stream_object(self, key: str) -> Iterator[bytes]:
        with self._reaching(unless="NoSuchKey"):
            reply = self._client.get_object(Bucket=self._settings.bucket, Key=key)
            with closing(reply["Body"]) as body:
                yield from body.iter_chunks(CHUNK_BYTES)

    def digest(self, sha256: str) -> str | None:
        found = None
        for chunk in self.chunks(sha256):
            (found := found or hashlib.sha256()).update(chunk)
        return found.hexdigest() if found else None

    def delete(self, sha256: str) -> None:
        with self._reaching():
            self._client.delete_object(Bucket=self._settings.bucket, Key=self._key(sha256))

    def close(self) -> None:
        self._client.close()

    @property
    def _folder(self) -> str:
        """Each database has its own, so that none can delete a file that another names."""
        return f"{self._settings.prefix}/{self._database.id}".lstrip("/")

    def _key(self, sha256: str) -> str:
        return f"{self._folder}/{sha256[:2]}/{sha256}"

    @contextmanager
    def _reaching(self, unless: str | None = None) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, Boto3Error, ClientError) as error:
            if not (isinstance(error, ClientError) and unless and error.response["Error"].get("Code") == unless):
                # Without the file's own address, so that one outage is one message.
                cause = error.__context__ if isinstance(error, Boto3Error) else error
                why = cause.response["Error"].get("Code") if isinstance(cause, ClientError) else "no answer"
                if isinstance(cause, SSLError):
                    why = "TLS failed; if the certificate is from a private authority, set s3.ca_file"
                raise OutOfReachError(
                    f'the bucket "{self._settings.bucket}" at {self._settings.endpoint} cannot be used ({why})'
                ) from None


def _check_ca_file(ca_file: Path) -> None:
    try:
        ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InvalidError(f"s3.ca_file: {ca_file} is not a readable PEM certificate ({error.strerror})") from None


def _add_content_md5(request: AWSRequest, **_: object) -> None:
    """A bucket with Object Lock refuses an upload without a checksum, and every server accepts this one."""
    body = request.data
    start_offset = body.tell()
    checksum = hashlib.md5(usedforsecurity=False)
    while chunk := body.read(CHUNK_BYTES):
        checksum.update(chunk)
    body.seek(start_offset)
    del request.headers["Content-MD5"]  # Assignment appends, and a retry is signed again.
    request.headers["Content-MD5"] = base64.b64encode(checksum.digest()).decode()


def _limit_timeout_retries(attempts: int, caught_exception: Exception | None, **_: object) -> None:
    """Five timeouts would delay the report of an outage, and the daemon's shutdown, by 100 s."""
    if isinstance(caught_exception, ConnectTimeoutError | ReadTimeoutError) and attempts >= MAX_ATTEMPTS_ON_TIMEOUT:
        raise caught_exception


def _get_instance_id(database: Database) -> str:
    """Return an id that survives a restart, a rename and a new address, and that `cp` and `pg_dump` do not copy."""
    if database.is_sqlite:
        return f"sqlite inode {Path(str(database.engine.url.database)).stat().st_ino}"
    query = "SELECT system_identifier, oid FROM pg_control_system(), pg_database WHERE datname = current_database()"
    with database.reading() as db:
        cluster_id, database_oid = db.execute(sa.text(query)).one()
    return f"postgres cluster {cluster_id} database {database_oid}"
