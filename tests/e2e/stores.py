"""Clients of the stores, through forwarded ports."""

import boto3
import psycopg
from botocore.config import Config


def postgres_at(port: int, login: str, password: str, database: str) -> psycopg.Connection:
    return psycopg.connect(
        host="127.0.0.1",
        port=port,
        user=login,
        password=password,
        dbname=database,
        sslmode="disable",
        autocommit=True,
    )


def s3_at(port: int, login: str, password: str):
    return boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        region_name="us-east-1",
        aws_access_key_id=login,
        aws_secret_access_key=password,
        config=Config(proxies={}),
    )
