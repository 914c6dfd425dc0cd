"""AWS KMS on a loopback port, played by moto."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer

REGION = "us-east-1"


def aws_environment(endpoint: str) -> dict[str, str]:
    """Points boto3 at `endpoint`, and away from the machine's own credentials and from AWS."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_KMS": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CREDENTIAL_KMS_REGION": REGION,
    }


def kms_client(environment: Mapping[str, str]):
    return boto3.Session().client(
        "kms",
        region_name=REGION,
        endpoint_url=environment["AWS_ENDPOINT_URL_KMS"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
    )


@contextmanager
def running_kms() -> Iterator[dict[str, str]]:
    """Serves KMS with one key made, and gives the environment variables with which a process uses it."""
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        environment = aws_environment("http://{}:{}".format(*server.get_host_and_port()))
        key = kms_client(environment).create_key()["KeyMetadata"]
        yield environment | {"CREDENTIAL_KMS_CMK_ID": key["Arn"]}
    finally:
        server.stop()
