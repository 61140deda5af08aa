"""The lake: buckets on S3 or MinIO."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from tidegate.config.connections import Connection
from tidegate.errors import BadConfig, Code, Temporary

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import GetObjectOutputTypeDef

Bucket = Literal["raw", "staged", "reports", "drop", "logs", "backups"]
BATCH_BUCKETS: tuple[Bucket, ...] = ("raw", "staged", "reports")

AT_ONCE = 8
"""Requests for small objects that may run side by side. The client keeps ten connections."""

# To send a file in parts doubles the work, for the lake too, which only a large file makes up for.
_UPLOADS = TransferConfig(multipart_threshold=64 * 2**20)
_BUSY = {"RequestTimeout", "SlowDown", "Throttling", "OperationAborted", "IncompleteBody", "408", "429"}


class MissingBucket(BadConfig):
    pass


class Lake:
    called, name_key = "The lake", "bucket_prefix"
    code: Code = "lake"
    """These three are for its failures."""

    def __init__(
        self, connection: Connection, *, is_urgent: bool = False, connection_id: str = "lake"
    ) -> None:
        """An urgent caller, such as an alert, gives up on a lake that hangs within seconds."""
        extras = connection.extras
        self.prefix, self._id = extras.get("bucket_prefix", "tidegate"), connection_id
        config = Config(
            connect_timeout=5,
            read_timeout=5 if is_urgent else 60,
            retries={"mode": "standard", "total_max_attempts": 2 if is_urgent else 3},
            # Raw parts and staged files are named after a digest of their own, which their readers check.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            self.client = boto3.client(
                "s3",
                endpoint_url=extras.get("endpoint_url"),
                region_name=extras.get("region_name"),
                aws_access_key_id=connection.login or None,
                aws_secret_access_key=connection.password or None,
                aws_session_token=extras.get("aws_session_token"),
                verify=extras.get("verify"),
                config=config,
            )
        except (ValueError, exceptions.BotoCoreError) as error:
            raise BadConfig(f"The connection '{self._id}' is wrong: {error}") from None

    def disconnect(self) -> None:
        """Before a fork, since two processes cannot share a connection. The next request makes a new one."""
        self.client.close()

    def name(self, bucket: Bucket) -> str:
        return f"{self.prefix}-{bucket}"

    def put(self, bucket: Bucket, key: str, body: bytes) -> None:
        with self.explained(bucket):
            self.client.put_object(Bucket=self.name(bucket), Key=key, Body=body)

    @contextmanager
    def opened(self, bucket: Bucket, key: str) -> Iterator["GetObjectOutputTypeDef | None"]:
        """S3's answer, if there is such an object. A failure while its body is read is explained too."""
        with self.explained(bucket, key):
            found = None
            with suppress(self.client.exceptions.NoSuchKey):
                found = self.client.get_object(Bucket=self.name(bucket), Key=key)
            yield found

    def get(self, bucket: Bucket, key: str) -> bytes | None:
        with self.opened(bucket, key) as found:
            return found["Body"].read() if found else None

    def delete(self, bucket: Bucket, key: str) -> None:
        with self.explained(bucket):
            self.client.delete_object(Bucket=self.name(bucket), Key=key)

    def copy(self, bucket: Bucket, key: str, to: str) -> None:
        name = self.name(bucket)
        with self.explained(bucket, key):
            self.client.copy({"Bucket": name, "Key": key}, name, to, Config=TransferConfig(use_threads=False))

    def keys(self, bucket: Bucket, prefix: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name(bucket), Prefix=prefix)
        with self.explained(bucket):
            return [one["Key"] for page in pages for one in page.get("Contents", [])]

    def has_any(self, bucket: Bucket, prefix: str) -> bool:
        with self.explained(bucket):
            found = self.client.list_objects_v2(Bucket=self.name(bucket), Prefix=prefix, MaxKeys=1)
        return bool(found.get("Contents") or found.get("IsTruncated"))

    def upload(self, bucket: Bucket, key: str, file: Path) -> None:
        with self.explained(bucket), file.open("rb") as content:
            self.client.upload_fileobj(content, self.name(bucket), key, Config=_UPLOADS)

    def download(self, bucket: Bucket, key: str, file: Path) -> bool:
        """Copy an object to a file, and say whether it exists."""
        with self.opened(bucket, key) as found, file.open("wb") as content:
            content.writelines(found["Body"].iter_chunks(2**22) if found else ())
        return bool(found)

    @contextmanager
    def explained(self, bucket: Bucket, key: str = "") -> Iterator[None]:
        """Turn boto3's errors into one line, with the exit code that fits."""
        lake = f"{self.called} at {self.client.meta.endpoint_url}"
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            if status >= 500 or code in _BUSY:
                raise Temporary(f"{lake} is unavailable: {code}.", self.code) from None
            if code == "NoSuchBucket":
                fix = f"Create it, or fix `{self.name_key}` in the connection '{self._id}'."
                raise MissingBucket(f"{lake} has no bucket '{self.name(bucket)}'. {fix}", self.code) from None
            if code == "InvalidObjectState":
                raise BadConfig(
                    f"{lake} has archived {f'{key} in' if key else 'an object of'} '{self.name(bucket)}',"
                    " so it cannot be read. Have the store bring it back, and try again. See that no"
                    " lifecycle rule archives what is still needed."
                ) from None
            refusal = f"{lake} refused access to '{self.name(bucket)}': {code}."
            raise BadConfig(f"{refusal} Check the keys in the connection '{self._id}'.", self.code) from None
        except (exceptions.NoCredentialsError, exceptions.ParamValidationError) as error:
            raise BadConfig(f"The connection '{self._id}' is wrong: {' '.join(str(error).split())}") from None
        except exceptions.BotoCoreError as error:
            raise Temporary(f"{lake} cannot be reached ({type(error).__name__}).", self.code) from None


class MemoryLake(Lake):
    """For a preview, whose staged files stay in the batch's scratch folder."""

    def __init__(self) -> None:
        self.prefix = "preview"
        self._objects: dict[tuple[Bucket, str], bytes] = {}

    def disconnect(self) -> None:
        pass

    def put(self, bucket: Bucket, key: str, body: bytes) -> None:
        self._objects[bucket, key] = body

    def get(self, bucket: Bucket, key: str) -> bytes | None:
        return self._objects.get((bucket, key))

    def delete(self, bucket: Bucket, key: str) -> None:
        self._objects.pop((bucket, key), None)

    def has_any(self, bucket: Bucket, prefix: str) -> bool:
        return any(its == bucket and key.startswith(prefix) for its, key in self._objects)

    def upload(self, bucket: Bucket, key: str, file: Path) -> None:
        pass
